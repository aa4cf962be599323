// Files, folders and messages. Failures throw std::runtime_error, which names the path.
#pragma once

#include <string>
#include <string_view>

namespace cudnntrace {

// One printable line on standard error.
void say(std::string_view message);

std::string read_file(const std::string& path);
// The path `-` is standard output.
void write_file(const std::string& path, std::string_view text);
void append_to_file(const std::string& path, std::string_view text);
// Fails before hours of work, and leaves the file as it is.
void check_writable(const std::string& path);

bool exists(const std::string& path);
std::string absolute(const std::string& path);
std::string working_folder();
// With its parents. False if it was there.
bool make_folder(const std::string& path);
void move_folder(const std::string& from, const std::string& to);
void remove_all(const std::string& path);

// What is safe in a file's name and easy to type; other bytes become `_`. At most 100 bytes.
std::string file_name_from(std::string_view text);

// A private folder that goes with this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder();
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace cudnntrace

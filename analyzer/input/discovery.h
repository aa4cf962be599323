// From the paths that the user named to the files behind them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cudnntrace {

struct InputFile {
  std::string path;
  bool named = false;    // By the user, not found in a folder.
  bool regular = false;  // It can be opened twice.
  int64_t size = 0;
};

struct Discovery {
  std::vector<InputFile> files;     // Each once, a folder's in the order of their names.
  std::vector<std::string> faults;  // One line for each path that gives nothing.
};

// In folders, passes over hidden entries and special files.
Discovery discover(const std::vector<std::string>& paths);

}  // namespace cudnntrace

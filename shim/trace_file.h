// A trace on disk. Each thread fills chunks of its own, so threads never wait for each other.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "shim/chunk.h"

namespace cudnntrace::shim {

// The message says why nothing more can be recorded.
struct TraceFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Not safe for several threads at once. Functions throw TraceFailure.
class TraceFile {
 public:
  // Makes the folder, and in it a file named `stem` that no other process has.
  TraceFile(const std::string& folder, const std::string& stem, std::string_view first_bytes,
            int64_t max_size);
  TraceFile(const TraceFile&) = delete;
  ~TraceFile();

  const std::string& path() const { return path_; }

  // Has room for `needed` bytes, and for about `wanted` where the limits allow.
  Chunk add_chunk(size_t needed, size_t wanted);
  // For a chunk with room that is not mapped.
  void append(Chunk& chunk, std::string_view bytes);
  // Into room that was kept for it, so it works on a full disk.
  void append_last_words(std::string_view bytes);

 private:
  int descriptor();
  bool holds_descriptor() const;
  void adopt(int descriptor);
  Chunk reserve(size_t needed, size_t wanted);
  void write_at(int64_t offset, std::string_view bytes);

  std::string path_;
  int64_t max_size_;
  int descriptor_ = -1;
  int64_t size_ = 0;
  bool can_map_ = false;
  Chunk front_;
};

}  // namespace cudnntrace::shim

#pragma once

#include <cstddef>

namespace cudnntrace {

// A stream of bytes: a file or standard input, decompressed where it is gzip.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  // Returns how many bytes it read; 0 only at the end. Throws UserError.
  virtual size_t read(char* buffer, size_t capacity) = 0;
};

}  // namespace cudnntrace

#include "shim/chunk.h"

#include <sys/mman.h>

namespace cudnntrace::shim {

// A record has at least 3 bytes, so the one store never reaches past the new padding's start.
void Chunk::append(std::string_view bytes) {
  char* const at = position();
  next += static_cast<int64_t>(bytes.size());
  if (bytes.size() >= kStoreBytes) {
    start_padding(at + bytes.size(), end - next);
    return publish(at, bytes);
  }
  char padded[kStoreBytes + kPaddingStartBytes];
  bytes.copy(padded, bytes.size());
  start_padding(padded + bytes.size(), end - next);
  publish(at, {padded, bytes.size() + kPaddingStartBytes});
}

void Chunk::unmap() {
  if (mapping) munmap(mapping, end - mapping_offset);
  mapping = nullptr;
}

}  // namespace cudnntrace::shim

// A stretch of the trace file that one thread fills.
//
// The file is valid protobuf at every instant: all room that no record has taken is a padding
// field, and a record becomes visible by one store, over the start of the padding. The kernel has
// it from then on, so only a crash of the machine can lose it.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "proto/trace.h"

namespace cudnntrace::shim {

constexpr size_t kPaddingStartBytes = 5;

// Begins a padding field that takes `bytes` in all. The length is a varint of fixed width.
inline void start_padding(char* at, int64_t bytes) {
  const auto length = static_cast<uint32_t>(bytes - kPaddingStartBytes);
  at[0] = trace::kPaddingKey;
#pragma GCC unroll 3
  for (int i = 0; i < 3; ++i) at[1 + i] = static_cast<char>(length >> 7 * i | 0x80);
  at[4] = static_cast<char>(length >> 21);
}

// Its fixed size lets it be copied without a call to memcpy.
constexpr size_t kShortRecordBytes = 32;
struct ShortRecord {
  char bytes[kShortRecordBytes];  // Also has room for the start of a padding.
  size_t size = 0;
};

struct Chunk {
  int64_t next = 0;  // Offsets in the file.
  int64_t end = 0;
  char* mapping = nullptr;  // Null where the file is not mapped.
  int64_t mapping_offset = 0;

  bool has_room_for(size_t bytes) const {
    return end - next >= static_cast<int64_t>(bytes + kPaddingStartBytes);
  }

  // These are for a mapped chunk with room. They need no lock.
  char* position() const { return mapping + (next - mapping_offset); }
  void append(std::string_view bytes);
  void append(ShortRecord& record) {
    char* const at = position();
    next += static_cast<int64_t>(record.size);
    start_padding(record.bytes + record.size, end - next);
    publish(at, {record.bytes, kShortRecordBytes});
  }

  void unmap();

 private:
  static constexpr size_t kStoreBytes = 8;

  static void publish(char* at, std::string_view bytes) {
    std::memcpy(at + kStoreBytes, bytes.data() + kStoreBytes, bytes.size() - kStoreBytes);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    std::memcpy(at, bytes.data(), kStoreBytes);
  }
};

}  // namespace cudnntrace::shim

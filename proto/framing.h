// The framing that traces and results share: one protobuf message that can be appended to.
//
//   string kind = 1;  uint32 format_version = 2;  repeated Record record = 3;
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cudnntrace {

enum class StreamKind { kTrace, kResults };

constexpr uint32_t kRecordField = 3;
constexpr size_t kMaxRecordBytes = size_t{64} << 20;
// This many of a file's first bytes are enough for read_stream_start().
constexpr size_t kStreamStartBytes = 32;

struct StreamStart {
  StreamKind kind;
  uint32_t format_version;
  size_t size;  // The first record begins here.
};

std::string stream_start(StreamKind kind, uint32_t format_version);

// Nothing if the bytes do not begin a trace or a results file.
std::optional<StreamStart> read_stream_start(std::string_view bytes);

void append_record(std::string& stream, std::string_view record);

// Removes one whole record from the front of `bytes` and returns it. Returns nothing, and leaves
// `bytes` alone, if the record is not all there. Throws wire::Damaged if no record begins here.
std::optional<std::string_view> take_record(std::string_view& bytes);

}  // namespace cudnntrace

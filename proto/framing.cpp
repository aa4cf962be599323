#include "proto/framing.h"

#include "proto/wire.h"

namespace cudnntrace {
namespace {

constexpr uint32_t kKindField = 1;
constexpr uint32_t kVersionField = 2;

std::string kind_field(StreamKind kind) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_string(
      kKindField, kind == StreamKind::kTrace ? "cudnntrace trace" : "cudnntrace results");
  return bytes;
}

}  // namespace

std::string stream_start(StreamKind kind, uint32_t format_version) {
  std::string bytes = kind_field(kind);
  protozero::pbf_writer(bytes).add_uint32(kVersionField, format_version);
  return bytes;
}

std::optional<StreamStart> read_stream_start(std::string_view bytes) {
  for (const StreamKind kind : {StreamKind::kTrace, StreamKind::kResults}) {
    const std::string magic = kind_field(kind);
    if (!bytes.starts_with(magic)) continue;
    try {
      protozero::pbf_reader in(bytes.data() + magic.size(), bytes.size() - magic.size());
      if (!in.next() || in.tag() != kVersionField ||
          !in.has_wire_type(protozero::pbf_wire_type::varint)) {
        return std::nullopt;
      }
      const uint32_t version = in.get_uint32();
      return StreamStart{kind, version, bytes.size() - in.length()};
    } catch (const protozero::exception&) {
      return std::nullopt;
    }
  }
  return std::nullopt;
}

void append_record(std::string& stream, std::string_view record) {
  protozero::pbf_writer(stream).add_bytes(kRecordField, record.data(), record.size());
}

std::optional<std::string_view> take_record(std::string_view& bytes) {
  constexpr char kRecordKey = kRecordField << 3 | 2;
  if (bytes.empty()) return std::nullopt;
  if (bytes.front() != kRecordKey) throw wire::Damaged("no record begins here");
  const char* position = bytes.data() + 1;
  const char* const end = bytes.data() + bytes.size();
  uint64_t size = 0;
  try {
    size = protozero::decode_varint(&position, end);
  } catch (const protozero::end_of_buffer_exception&) {
    return std::nullopt;
  } catch (const protozero::exception& error) {
    throw wire::Damaged(error.what());
  }
  if (size > kMaxRecordBytes) throw wire::Damaged("a record is longer than the limit of 64 MiB");
  if (size > static_cast<uint64_t>(end - position)) return std::nullopt;
  bytes = {position + size, end};
  return std::string_view(position, size);
}

}  // namespace cudnntrace

#include "analyzer/input/text_reader.h"

#include "analyzer/input/invalid_lines.h"
#include "analyzer/input/spec_list.h"
#include "proto/text.h"

namespace cudnntrace {
namespace {

// `logs/resnet.log.gz` gives `resnet`.
std::string model_name_of(std::string_view path) {
  if (path == "standard input") return "stdin";
  path.remove_prefix(path.rfind('/') + 1);
  if (path.ends_with(".gz")) path.remove_suffix(3);
  const size_t dot = path.rfind('.');
  return std::string(dot == 0 ? path : path.substr(0, dot));
}

}  // namespace

bool read_text(ByteSource& bytes, TextEncoding encoding, const std::string& path, Sink& sink,
               int64_t& invalid_lines) {
  InvalidLines invalid(path);
  SpecList specs;
  LineReader lines(bytes, encoding);
  while (const std::optional<Line> line = lines.next()) {
    try {
      specs.read(line->text);
    } catch (const NotationError& error) {
      invalid.add(line->number, error.what());
    }
  }
  if (!specs.empty()) specs.give(path, model_name_of(path), sink);
  invalid_lines += invalid.count();
  invalid.report(!specs.empty());
  return !specs.empty();
}

}  // namespace cudnntrace

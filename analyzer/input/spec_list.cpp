#include "analyzer/input/spec_list.h"

#include <re2/re2.h>

#include "proto/spec.h"
#include "proto/text.h"

namespace cudnntrace {
namespace {

// It has a tensor's dimensions, or begins as only a spec does.
bool looks_like_spec(std::string_view line) {
  static const RE2 likeness(R"((?i)\b(?:x|w|input|filter|weight)[\s\xc2\xa0]*=[\s\xc2\xa0\[(]*)"
                            R"((?:-?\d+[\s\xc2\xa0]*(?:[x,*]|\xc3\x97)[\s\xc2\xa0]*){2}-?\d)"
                            R"(|^\W*(?:fwd|dgrad|wgrad)\s+(?:[xw]\s*=|\d+x\d)|\bgraph\s+ops\s*=)",
                            RE2::Latin1);
  return RE2::PartialMatch(line, likeness);
}

// From the operation on, which drops a rank, a time or a bullet before it.
std::string_view from_operation(std::string_view line) {
  for (const std::string_view word : split(line, " :,;\"'`]|")) {
    if (!from_name<Op>(word)) continue;
    line.remove_prefix(static_cast<size_t>(word.data() - line.data()));
    return line.substr(0, line.find_first_of("\"'`|"));
  }
  return line;
}

}  // namespace

void SpecList::add(const Problem& problem) {
  if (specs_.insert(to_spec(problem)).second) problems_.push_back(problem);
}

void SpecList::read(std::string_view line) {
  if (!looks_like_spec(line)) return;
  const std::string_view code = line.substr(0, std::min(line.find('#'), line.find("//")));
  if (looks_like_spec(code)) add(parse_spec(from_operation(plain_notation(code))));
}

void SpecList::give(const std::string& path, const std::string& model, Sink& sink) const {
  sink.begin({.path = path, .lists_problems = true});
  uint32_t number = 0;
  for (const Problem& problem : problems_) {
    sink.site(number++, {.model = {model}, .problem = problem});
  }
}

}  // namespace cudnntrace

// The parts of a report as JSON values, for --json and for the data of the HTML page.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "analyzer/report/report.h"

namespace cudnntrace {

using Json = nlohmann::ordered_json;

constexpr const char* kJsonFormat = "cudnntrace-report";
constexpr int kJsonFormatVersion = 1;

// One line of ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Json& value);
std::string json_string(const std::string& text);

template <class Value, class Result = Json>
Result or_null(const std::optional<Value>& value) {
  return value ? Result(*value) : Result();
}

// Adds the candidates, in whatever form, to a problem's object.
using AddCandidates = std::function<void(Json&, const ModelResult&, const ProblemResult&)>;

// Makes and writes one problem at a time, so that the document is never in memory as a whole.
void stream_json(const Report& report, const AddCandidates& add_candidates, std::ostream& out);

}  // namespace cudnntrace

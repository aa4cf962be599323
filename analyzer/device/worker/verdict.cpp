#include "analyzer/device/worker/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace cudnntrace::device {
namespace {

constexpr size_t kObservedSamples = 256;

std::string name_of(const Dims& index) {
  std::string text;
  for (const int64_t coordinate : index)
    text += (text.empty() ? "" : ",") + std::to_string(coordinate);
  return "element [" + text + "]";
}

}  // namespace

Reference observe(const Buffers& buffers, const std::vector<Operand>& operands, size_t operand) {
  Reference reference;
  double squares = 0;
  for (const Dims& index : sample_indices(operands[operand].tensor, kObservedSamples)) {
    // Random inputs can be outside an operation's domain.
    const std::optional<double> value = buffers.read(operand, index);
    if (!value || !(std::abs(*value) < largest_of(operands[operand].tensor.type))) continue;
    reference.elements.push_back({operand, index, *value});
    squares += *value * *value;
  }
  if (squares > 0) reference.typical_size = std::sqrt(squares / std::ssize(reference.elements));
  return reference;
}

Outcome compare(const Buffers& buffers, const std::vector<Operand>& operands,
                const Reference& reference, const Leniency& leniency, const std::string& source) {
  if (reference.elements.empty()) return {Status::kUnchecked, source + " has no values to compare"};
  if (leniency.tolerance >= 1) {
    return {Status::kUnchecked, "at its precision, rounding errors can be as large as the result"};
  }
  auto outliers_left =
      static_cast<int>(leniency.share_of_outliers * static_cast<double>(reference.elements.size()));
  for (const auto& [operand, index, expected] : reference.elements) {
    const double found = *buffers.read(operand, index);
    if (std::isnan(found)) {
      return {Status::kWrongResult, name_of(index) + " is NaN, or was not written"};
    }
    // The result is rounded once more when it is stored, an integer by a whole step.
    const std::optional<double> rounding = rounding_of(operands[operand].tensor.type);
    const double allowed = leniency.tolerance * reference.typical_size +
                           (rounding ? 4 * *rounding * std::abs(expected) : 1);
    if (std::abs(found - expected) > allowed && --outliers_left < 0) {
      return {Status::kWrongResult,
              fmt::format("{} is {:.6g}, and {} gives {:.6g} (tolerance {:.2g})", name_of(index),
                          found, source, expected, allowed)};
    }
  }
  return {};
}

}  // namespace cudnntrace::device

#include "tools/cudnn-trace/statistics.h"

#include <cmath>
#include <numeric>

namespace cudnntrace {
namespace {

// The 97.5% quantile of Student's t. Past the table, its expansion in 1/degrees is within 0.1%.
double student_t(size_t degrees) {
  constexpr double kTable[] = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365};
  if (degrees <= std::size(kTable)) return kTable[degrees - 1];
  const auto n = static_cast<double>(degrees);
  return 1.95996 + 2.37227 / n + 2.82250 / (n * n) + 2.55585 / (n * n * n);
}

}  // namespace

Summary summarize(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  if (values.size() < 2) return {mean};
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, std::sqrt(squares / (count - 1))};
}

// The delta method on each pair's residual, so a drift that slows both runs of a pair cancels.
std::optional<Ratio> ratio_of(const std::vector<double>& numerators,
                              const std::vector<double>& denominators) {
  const double denominator = summarize(denominators).mean;
  if (denominator == 0) return std::nullopt;
  Ratio ratio{summarize(numerators).mean / denominator};
  std::vector<double> residuals;
  for (size_t i = 0; i < numerators.size(); ++i) {
    residuals.push_back((numerators[i] - ratio.value * denominators[i]) / denominator);
  }
  if (const std::optional<double> stdev = summarize(residuals).stdev) {
    ratio.margin = student_t(residuals.size() - 1) * *stdev / std::sqrt(residuals.size());
  }
  return ratio;
}

}  // namespace cudnntrace

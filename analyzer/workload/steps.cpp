#include "analyzer/workload/steps.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

namespace cudnntrace {
namespace {

// With fewer layers than this, one layer at several sizes is likelier than steps of several sizes.
constexpr size_t kLayersOfANetwork = 3;
constexpr size_t kProblemsForACommonFactor = 3;

using Symbols = std::vector<uint32_t>;
using Unit = std::map<uint32_t, int64_t>;  // How often each symbol occurs in one repetition.

struct Repetition {
  size_t period = 0, begin = 0, end = 0;
  size_t length() const { return end - begin; }
};

// The longest stretch that repeats at least twice, with its shortest period. Such a stretch covers
// a multiple of its period, so only those places need a look.
Repetition longest_repetition(const Symbols& symbols) {
  const size_t size = symbols.size();
  Repetition best;
  for (size_t period = 1; 2 * period <= size && best.length() < size; ++period) {
    for (size_t at = 0; at + period < size; at += period) {
      const bool inside_best = at >= best.begin && at + period + best.period < best.end;
      if (inside_best && period % best.period == 0) continue;
      size_t begin = at;
      size_t end = at;
      while (end + period < size && symbols[end] == symbols[end + period]) ++end;
      if (end == at) continue;
      while (begin > 0 && symbols[begin - 1] == symbols[begin - 1 + period]) --begin;
      const Repetition found{period, begin, end + period};
      if (found.length() >= 2 * period && found.length() > best.length()) best = found;
      at = end - end % period;
    }
  }
  return best;
}

// A network's identical blocks repeat too, but they leave most of its layers out.
Unit repeated_unit(const Symbols& calls, const Symbols& symbol_of, double least_share_of_symbols) {
  Symbols symbols;
  for (const uint32_t call : calls) symbols.push_back(symbol_of[call]);
  const Repetition repetition = longest_repetition(symbols);
  Unit unit;
  for (size_t i = 0; i < repetition.period; ++i) ++unit[symbols[repetition.begin + i]];
  const std::set<uint32_t> all(symbols.begin(), symbols.end());
  const bool dominates =
      2 * repetition.length() >= symbols.size() &&
      static_cast<double>(unit.size()) >= least_share_of_symbols * static_cast<double>(all.size());
  return dominates ? unit : Unit{};
}

// A layer stays the same when the batch or the image changes.
Symbols layers_of(const std::vector<const Problem*>& problems) {
  std::map<std::tuple<Op, Dims, Dims, Dims, std::vector<std::string>>, uint32_t> numbers;
  Symbols layers;
  for (const Problem* problem : problems) {
    const auto operations = problem->graph.value_or(Graph{}).operations;
    const std::tuple key{problem->op, problem->w.dims, problem->stride, problem->dilation,
                         operations};
    layers.push_back(numbers.try_emplace(key, numbers.size()).first->second);
  }
  return layers;
}

struct Pattern {
  Symbols symbol_of;  // Each problem's.
  Unit unit;
};

Pattern pattern_of(const CallHistory& history, const Symbols& calls) {
  Pattern pattern{layers_of(history.problems)};
  pattern.unit = repeated_unit(calls, pattern.symbol_of, 0.75);
  if (pattern.unit.size() >= kLayersOfANetwork) return pattern;
  std::iota(pattern.symbol_of.begin(), pattern.symbol_of.end(), 0);
  pattern.unit = repeated_unit(calls, pattern.symbol_of, 0.5);
  return pattern;
}

Unit totals_of(const Pattern& pattern, const std::vector<int64_t>& calls) {
  Unit totals;
  for (size_t i = 0; i < calls.size(); ++i) totals[pattern.symbol_of[i]] += calls[i];
  return totals;
}

// The least, so that a last step that was cut off does not count.
int64_t whole_repetitions(const Pattern& pattern, const CallHistory& history) {
  Unit totals = totals_of(pattern, history.calls_on_first_device);
  int64_t least = std::numeric_limits<int64_t>::max();
  for (const auto& [symbol, count] : pattern.unit) least = std::min(least, totals[symbol] / count);
  return least;
}

// Threads that serve requests side by side leave no order, but their counts share a factor.
std::optional<Steps> steps_by_common_factor(const CallHistory& history) {
  int64_t factor = 0;
  size_t called = 0;
  for (const int64_t calls : history.calls_on_first_device) {
    factor = std::gcd(factor, calls);
    called += calls > 0;
  }
  if (factor < 2 || called < kProblemsForACommonFactor) return std::nullopt;
  return even_steps(history, factor);
}

// The calls of the problems that belong to steps. In training, those at a batch size that has no
// backward call are evaluation.
std::vector<int64_t> calls_in_steps(const CallHistory& history) {
  const auto batch_of = [](const Problem* problem) {
    return problem->x.dims.empty() ? 0 : problem->x.dims.front();
  };
  std::set<int64_t> trained;
  for (const Problem* problem : history.problems) {
    if (is_backward(*problem)) trained.insert(batch_of(problem));
  }
  std::vector<int64_t> calls = history.calls_on_first_device;
  for (size_t i = 0; i < calls.size(); ++i) {
    if (!trained.empty() && !trained.contains(batch_of(history.problems[i]))) calls[i] = 0;
  }
  return calls;
}

// Leaves out the calls that an evaluation or a cut-off step added to the pattern's problems.
void trim_to_pattern(const Pattern& pattern, const CallHistory& history, Steps& steps) {
  const std::vector<int64_t> calls = calls_in_steps(history);
  Unit totals = totals_of(pattern, calls);
  for (size_t i = 0; i < calls.size(); ++i) {
    const auto in_unit = pattern.unit.find(pattern.symbol_of[i]);
    if (in_unit == pattern.unit.end() || calls[i] == 0) continue;
    const int64_t total = totals[in_unit->first];
    if (total <= in_unit->second * steps.count) continue;
    steps.calls_per_step[i] = static_cast<double>(in_unit->second) *
                              static_cast<double>(history.calls[i]) / static_cast<double>(total);
  }
}

}  // namespace

bool is_backward(const Problem& problem) {
  if (!problem.graph) return problem.op != Op::kForward;
  return std::ranges::any_of(problem.graph->operations, [](const std::string& name) {
    return name.ends_with("grad") || name.ends_with("_bwd");
  });
}

Steps even_steps(const CallHistory& history, int64_t count) {
  Steps steps{count};
  for (const int64_t calls : history.calls) {
    steps.calls_per_step.push_back(static_cast<double>(calls) / static_cast<double>(count));
  }
  return steps;
}

std::optional<Steps> infer_steps(const CallHistory& history) {
  const Pattern forward = pattern_of(history, history.forward);
  const Pattern backward = pattern_of(history, history.backward);
  // Evaluation makes no backward call, so those count training steps best. But a backward problem
  // may be a decoder's transposed convolution, repeated within a step.
  std::optional<int64_t> count;
  for (const Pattern* pattern : {&forward, &backward}) {
    if (pattern->unit.empty()) continue;
    const int64_t repetitions = whole_repetitions(*pattern, history);
    count = std::min(count.value_or(repetitions), repetitions);
  }
  const bool unexplained = (forward.unit.empty() && !history.forward.empty()) ||
                           (backward.unit.empty() && !history.backward.empty());
  if (unexplained) {
    if (auto steps = steps_by_common_factor(history)) return steps;
    if (std::max(forward.unit.size(), backward.unit.size()) < kLayersOfANetwork) count.reset();
  }
  if (!count) return std::nullopt;

  Steps steps = even_steps(history, *count);
  const auto is_whole = [&](int64_t calls) { return calls % steps.count == 0; };
  if (std::ranges::all_of(history.calls, is_whole)) return steps;
  for (const Pattern* pattern : {&forward, &backward}) trim_to_pattern(*pattern, history, steps);
  return steps;
}

}  // namespace cudnntrace

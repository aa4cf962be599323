#include "analyzer/search/knob_walk.h"

#include <algorithm>

namespace cudnntrace {
namespace {

constexpr int64_t kWidestWholeRange = 256;
constexpr int64_t kLowValues = 8;

struct Limits {
  size_t batch;
  int64_t tries;
  size_t valid;
};
constexpr Limits kUsualLimits{128, 60000, 4096};
// For engines that compile at run time, where a plan costs a thousand times as much.
constexpr Limits kCostlyLimits{2, 256, 48};

Choice with_knob(const Choice& choice, int32_t type, int64_t value) {
  std::vector<Knob> knobs = choice.knobs;
  std::erase_if(knobs, [&](const Knob& knob) { return knob.type == type; });
  knobs.push_back({type, value});
  return engine_choice(choice.number, std::move(knobs));
}

}  // namespace

std::vector<int64_t> values_to_try(const KnobRange& range) {
  if (range.most < range.least) return {};
  const int64_t stride = std::max<int64_t>(range.stride, 1);
  const int64_t count = (range.most - range.least) / stride + 1;
  std::set<int64_t> steps{count};
  for (int64_t step = 1; step <= (count <= kWidestWholeRange ? count : kLowValues); ++step) {
    steps.insert(step);
  }
  // The steps count from 1, so on a range that starts at 1 these are the round values.
  const int64_t offset = range.least == 0 ? 1 : 0;
  for (int64_t power = kLowValues; power <= count / 2; power *= 2) {
    steps.insert({power + power / 2 + offset, std::min(2 * power + offset, count)});
  }
  std::vector<int64_t> values;
  for (const int64_t step : steps) values.push_back(range.least + (step - 1) * stride);
  return values;
}

KnobWalk::KnobWalk(const Engine& engine, const std::vector<Choice>& known, uint64_t seed)
    : is_costly_(engine.notes.compiles_at_run_time),
      random_(seed + engine.number),
      branches_{engine_choice(engine.number)},
      queued_(known.begin(), known.end()),
      valid_(queued_) {
  for (const KnobRange& range : engine.knobs) {
    std::vector<int64_t> values = values_to_try(range);
    if (!values.empty()) axes_.push_back({range.type, std::move(values)});
  }
  for (const Choice& choice : known) {
    if (!choice.knobs.empty()) add_neighbours(choice);
  }
  std::ranges::reverse(neighbours_);
}

const std::vector<Choice>& KnobWalk::propose() {
  proposed_branches_ = neighbours_.empty();
  std::vector<Choice>& stack = proposed_branches_ ? branches_ : neighbours_;
  const size_t count = std::min(stack.size(), (is_costly_ ? kCostlyLimits : kUsualLimits).batch);
  const auto first = stack.end() - static_cast<ptrdiff_t>(count);
  proposed_.assign(std::make_move_iterator(first), std::make_move_iterator(stack.end()));
  stack.erase(first, stack.end());
  return proposed_;
}

std::vector<size_t> KnobWalk::take(const std::vector<Plan>& plans) {
  std::vector<size_t> found;
  for (size_t i = 0; i < plans.size(); ++i) {
    const Choice& choice = proposed_[i];
    if (plans[i].outcome.status == Status::kNeedsGpu) tries_ = kUsualLimits.tries;
    if (!plans[i].outcome.ok()) continue;
    if (proposed_branches_ && choice.knobs.size() < axes_.size()) {
      add_branches(choice);
      continue;
    }
    tree_has_leaves_ |= proposed_branches_;
    if (!valid_.insert(choice).second) continue;
    found.push_back(i);
    if (spreads_) add_neighbours(choice);
  }
  // An engine that wants all its knobs set has no tree. Its valid points are still near each other.
  if (is_done() && !tree_has_leaves_ && !spreads_) {
    spreads_ = true;
    for (const Choice& choice : valid_) add_neighbours(choice);
  }
  tries_ += std::ssize(plans);
  const Limits& limits = is_costly_ ? kCostlyLimits : kUsualLimits;
  if (!is_done() && (tries_ >= limits.tries || valid_.size() >= limits.valid)) {
    neighbours_.clear();
    branches_.clear();
  }
  return found;
}

void KnobWalk::add_neighbours(const Choice& choice) {
  for (const Axis& axis : axes_) {
    // Setting a free knob would only name the same kernel a second time.
    if (std::ranges::find(choice.knobs, axis.type, &Knob::type) == choice.knobs.end()) continue;
    for (const int64_t value : axis.values) {
      Choice neighbour = with_knob(choice, axis.type, value);
      if (queued_.insert(neighbour).second) neighbours_.push_back(std::move(neighbour));
    }
  }
}

// In random order, so that a walk that is cut short has not seen only the lowest values.
void KnobWalk::add_branches(const Choice& stem) {
  Axis& axis = axes_[stem.knobs.size()];
  std::ranges::shuffle(axis.values, random_);
  for (const int64_t value : axis.values) branches_.push_back(with_knob(stem, axis.type, value));
}

}  // namespace cudnntrace

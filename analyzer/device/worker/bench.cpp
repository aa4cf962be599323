#include "analyzer/device/worker/bench.h"

#include <algorithm>
#include <cmath>

#include "analyzer/device/worker/failure.h"

namespace cudnntrace::device {
namespace {

// Plans are kept up to this weight. One that was compiled holds its own code, and weighs more.
constexpr int kKeptWeight = 2048;
constexpr int kCompiledWeight = 8;
// NVML can take a millisecond to answer, so it is asked once in this much of the GPU's time.
constexpr double kMicrosecondsBetweenThrottleChecks = 2000;
constexpr double kShareOfGraphOutliers = 0.02;

int weight_of(const Plan& plan) { return plan.notes.compiles_at_run_time ? kCompiledWeight : 1; }

}  // namespace

Bench::Bench(Problem problem, const Target& target, Instruments* instruments, Progress& progress)
    : problem_(std::move(problem)),
      operands_(operands_of(problem_)),
      instruments_(instruments),
      progress_(progress),
      replay_(problem_.api == Api::kGraph ? replay_graph(problem_, target)
                                          : replay_legacy(problem_, operands_, target)) {}

Bench::Kept Bench::contender(const Choice& choice, size_t index, bool will_run) {
  progress_.prepare(static_cast<int64_t>(index));
  if (const auto found = kept_.find(choice); found != kept_.end()) {
    found->second->last_use = ++uses_;
    return found->second;
  }
  auto made = std::make_shared<Contender>(Contender{.family = choice.number});
  try {
    made->executable = replay_->prepare(choice);
  } catch (const Failure& failure) {
    made->executable.plan.outcome = failure.outcome();
  }
  // Most plans are never run, and take less time to build again than to keep.
  const Plan& plan = made->executable.plan;
  if (plan.outcome.ok() && (will_run || plan.notes.compiles_at_run_time)) keep(choice, made);
  return made;
}

void Bench::keep(const Choice& choice, const Kept& contender) {
  contender->last_use = ++uses_;
  kept_[choice] = contender;
  kept_weight_ += weight_of(contender->executable.plan);
  while (kept_weight_ > kKeptWeight) {
    const auto oldest = std::ranges::min_element(
        kept_, {}, [](const auto& entry) { return entry.second->last_use; });
    kept_weight_ -= weight_of(oldest->second->executable.plan);
    kept_.erase(oldest);
  }
}

std::vector<Plan> Bench::plan(const std::vector<Choice>& choices) {
  std::vector<Plan> plans;
  plans.reserve(choices.size());
  for (const Choice& choice : choices) {
    plans.push_back(contender(choice, plans.size(), false)->executable.plan);
  }
  return plans;
}

Buffers& Bench::buffers() {
  if (!instruments_) throw Failure(Status::kNeedsGpu, "there is no GPU");
  if (!buffers_) buffers_ = std::make_unique<Buffers>(instruments_->gpu, problem_, operands_);
  return *buffers_;
}

void Bench::launch(const Contender& contender) {
  contender.executable.launch(buffers_->arguments());
  last_workspace_bytes_ = contender.executable.plan.workspace_bytes;
}

// Every execution is waited for, so that a fault or a hang shows while its choice is named.
void Bench::run(Contender& contender, size_t index) {
  const Plan& plan = contender.executable.plan;
  if (!plan.outcome.ok()) throw Failure(plan.outcome);
  buffers_->reserve_workspace(*plan.workspace_bytes);
  // A first call may load cuBLAS or compile kernels, which is no hang.
  progress_.prepare(static_cast<int64_t>(index));
  std::optional<Failure> refusal;
  try {
    launch(contender);
  } catch (const Failure& failure) {
    refusal = failure;
  }
  progress_.execute(static_cast<int64_t>(index));
  instruments_->gpu.synchronize();
  if (refusal) throw Failure(*refusal);
  contender.has_run = true;
}

double Bench::sample(Contender& contender, size_t index, Cache cache) try {
  const int64_t workspace_bytes = *contender.executable.plan.workspace_bytes;
  buffers_->reserve_workspace(workspace_bytes);
  // The choice before this one read the same tensors, but a large workspace displaces them.
  const int64_t large = instruments_->gpu.cache_bytes() / 8;
  if (cache == Cache::kWarm && last_workspace_bytes_.value_or(large) >= large)
    run(contender, index);

  // A hold can also break because the host was busy, so it gets a second try.
  for (int broken_holds = 0;; ++broken_holds) {
    if (broken_holds == 2) unholdable_.insert(contender.family);
    progress_.execute(static_cast<int64_t>(index));
    const std::optional<double> us = instruments_->stopwatch.time(
        [&] { launch(contender); }, cache, !unholdable_.contains(contender.family));
    if (us) return *us;
  }
} catch (const Failure&) {
  instruments_->gpu.synchronize();
  throw;
}

std::vector<Samples> Bench::time(const std::vector<Choice>& choices, int rounds, Cache cache) {
  buffers();
  const size_t count = choices.size();
  std::vector<Samples> all(count);
  std::vector<Kept> contenders;
  for (size_t i = 0; i < count; ++i) {
    contenders.push_back(contender(choices[i], i, true));
    try {
      // Outside any hold, where loading a kernel would wait for the stream for ever.
      if (!contenders[i]->has_run) run(*contenders[i], i);
    } catch (const Failure& failure) {
      all[i].outcome = failure.outcome();
    }
  }

  std::vector<size_t> unjudged;
  double unjudged_us = 0;
  const auto judge_throttling = [&] {
    if (!unjudged.empty() && instruments_->monitor.throttled()) {
      for (const size_t i : unjudged) all[i].throttled = true;
    }
    unjudged.clear();
    unjudged_us = 0;
  };
  for (int round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < count; ++turn) {
      const size_t i = (round + turn) % count;
      if (!all[i].outcome.ok()) continue;
      try {
        unjudged_us += all[i].times_us.emplace_back(sample(*contenders[i], i, cache));
        unjudged.push_back(i);
      } catch (const Failure& failure) {
        all[i] = {.outcome = failure.outcome()};
      }
      if (unjudged_us >= kMicrosecondsBetweenThrottleChecks) judge_throttling();
    }
  }
  judge_throttling();
  return all;
}

std::string Bench::run_guarded(Contender& contender, size_t index) {
  const Plan& plan = contender.executable.plan;
  if (!plan.outcome.ok()) throw Failure(plan.outcome);
  progress_.prepare(Progress::kNoChoice);
  buffers_->reserve_workspace(*plan.workspace_bytes);
  buffers_->arm(*plan.workspace_bytes);
  run(contender, index);
  progress_.prepare(Progress::kNoChoice);
  last_workspace_bytes_.reset();
  return buffers_->trespass(*plan.workspace_bytes);
}

Notes Bench::notes_for_tolerance(const Choice& choice, const Contender& contender) const {
  Notes notes = contender.executable.plan.notes;
  // A legacy algorithm's notes are only documented, and its math type is what binds it.
  notes.tensor_core |=
      choice.api == Api::kLegacy && choice.math.value_or(problem_.math) != MathType::kFma;
  return notes;
}

Outcome Bench::check(const Choice& choice, const Choice& trusted) {
  buffers();
  if (!reference_) reference_ = compute_reference(problem_, operands_, buffers_->patterns());
  const Kept checked = contender(choice, 0, true);
  if (!reference_) return check_against(choice, *checked, trusted);
  if (const std::string trespass = run_guarded(*checked, 0); !trespass.empty()) {
    return {Status::kWrongResult, trespass};
  }
  const double tolerance = tolerance_of(problem_, operands_, notes_for_tolerance(choice, *checked));
  return compare(*buffers_, operands_, *reference_, {tolerance}, "the fp64 reference");
}

Outcome Bench::check_against(const Choice& choice, Contender& checked, const Choice& trusted) {
  const bool draws_numbers =
      problem_.graph && std::ranges::count(problem_.graph->operations, "rng") > 0;
  Outcome verdict{Status::kUnchecked, draws_numbers ? "engines draw different random numbers"
                                                    : "there is nothing to compare it with"};
  std::vector<Reference> references;
  double tolerance = tolerance_of(problem_, operands_, notes_for_tolerance(choice, checked));
  if (choice != trusted && !draws_numbers) {
    const Kept other = contender(trusted, 1, true);
    tolerance = std::hypot(tolerance,
                           tolerance_of(problem_, operands_, notes_for_tolerance(trusted, *other)));
    try {
      run_guarded(*other, 1);
      for (size_t i = 0; i < operands_.size(); ++i) {
        if (operands_[i].output && !operands_[i].scratch)
          references.push_back(observe(*buffers_, operands_, i));
      }
    } catch (const Failure& failure) {
      verdict.reason = to_string(trusted) + " does not run: " + failure.what();
    }
  }

  if (const std::string trespass = run_guarded(checked, 0); !trespass.empty()) {
    return {Status::kWrongResult, trespass};
  }
  for (const Reference& reference : references) {
    const Outcome outcome = compare(*buffers_, operands_, reference,
                                    {tolerance, kShareOfGraphOutliers}, to_string(trusted));
    if (outcome.status == Status::kWrongResult) return outcome;
    if (!verdict.ok()) verdict = outcome;
  }
  return verdict;
}

}  // namespace cudnntrace::device

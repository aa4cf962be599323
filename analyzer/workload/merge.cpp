#include "analyzer/workload/merge.h"

#include <algorithm>

namespace cudnntrace {
namespace {

constexpr size_t kMaxOffered = 64;

bool is_like(const Environment& a, const Environment& b) {
  return (a.device_name == b.device_name || a.device_name.empty() || b.device_name.empty()) &&
         (a.cudnn_version == b.cudnn_version || a.cudnn_version == 0 || b.cudnn_version == 0);
}

void complete(Environment& environment, const Environment& other) {
  for (const auto text :
       {&Environment::device_name, &Environment::device_json, &Environment::cudnn_path}) {
    if ((environment.*text).empty()) environment.*text = other.*text;
  }
  if (environment.cudnn_version == 0) environment.cudnn_version = other.cudnn_version;
}

// An entry counts as applied if any process applied it.
void merge_tuning(std::vector<TuningOutcome>& outcomes, const std::vector<TuningOutcome>& more) {
  for (const TuningOutcome& outcome : more) {
    const auto known = std::ranges::find_if(outcomes, [&](const TuningOutcome& other) {
      return other.line == outcome.line && other.entry == outcome.entry;
    });
    if (known == outcomes.end()) {
      outcomes.push_back(outcome);
    } else if (outcome.applied) {
      *known = outcome;
    }
  }
}

}  // namespace

void add_offered(ProblemUse& use, const std::vector<Choice>& offered) {
  for (const Choice& choice : offered) {
    if (use.offered.size() < kMaxOffered && std::ranges::count(use.offered, choice) == 0) {
      use.offered.push_back(choice);
    }
  }
}

void merge(ProblemUse& use, const ProblemUse& more) {
  if (use.calls == 0 || (more.calls > 0 && more.first_seen < use.first_seen)) {
    use.first_seen = more.first_seen;
  }
  for (const auto count :
       {&ProblemUse::calls, &ProblemUse::trial_calls, &ProblemUse::failed_calls,
        &ProblemUse::captured_calls, &ProblemUse::plans_built, &ProblemUse::find_calls,
        &ProblemUse::preparation_ns, &ProblemUse::trial_ns}) {
    use.*count += more.*count;
  }
  for (const ChoiceUse& choice : more.choices) {
    const auto known = std::ranges::find(use.choices, choice.choice, &ChoiceUse::choice);
    if (known == use.choices.end()) {
      use.choices.push_back(choice);
      continue;
    }
    // An autotuner gives every trial the largest workspace, so real calls know better.
    if (!known->workspace_bytes || (known->calls == 0 && choice.workspace_bytes)) {
      known->workspace_bytes = choice.workspace_bytes;
    }
    known->calls += choice.calls;
    known->trial_calls += choice.trial_calls;
  }
  add_offered(use, more.offered);
}

size_t place_among(std::vector<Model>& models, const Model& model) {
  auto known = std::ranges::find_if(models, [&](const Model& other) {
    return other.name == model.name && other.is_list == model.is_list &&
           is_like(other.environment, model.environment);
  });
  if (known == models.end()) {
    known = models.insert(known, Model{.name = model.name, .is_list = model.is_list});
  }
  known->named_explicitly |= model.named_explicitly;
  complete(known->environment, model.environment);
  return static_cast<size_t>(known - models.begin());
}

void ModelMerger::add(const Model& model) {
  const size_t index = place_among(models_, model);
  sums_.resize(models_.size());
  Model& merged = models_[index];
  Sums& sums = sums_[index];
  merged.processes += model.processes;
  merged.steps = std::max(merged.steps, model.steps);
  merged.steps_inferred |= model.steps_inferred;
  merge_tuning(merged.tuning, model.tuning);
  const auto steps = static_cast<double>(model.steps.value_or(0));
  sums.steps += steps;
  for (const ProblemUse& use : model.problems) {
    const auto [entry, is_new] = sums.indices.try_emplace(use.spec, merged.problems.size());
    if (is_new) merged.problems.push_back({.problem = use.problem, .spec = use.spec});
    ProblemUse& sum = merged.problems[entry->second];
    merge(sum, use);
    sum.calls_per_step += use.calls_per_step * steps;
  }
}

std::vector<Model> ModelMerger::finish() {
  for (size_t i = 0; i < models_.size(); ++i) {
    for (ProblemUse& use : models_[i].problems) {
      if (use.calls_per_step == 0) use.calls_per_step = static_cast<double>(use.calls);
      use.calls_per_step /= std::max(sums_[i].steps, 1.0);
      if (models_[i].is_list) use.calls_per_step = 1;
      std::ranges::stable_sort(use.choices, std::greater(), &ChoiceUse::calls);
    }
  }
  return std::move(models_);
}

}  // namespace cudnntrace

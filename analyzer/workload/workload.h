// What the programs did: models, their problems, and counts of their calls.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/input/sink.h"

namespace cudnntrace {

struct ChoiceUse {
  Choice choice;
  std::optional<int64_t> workspace_bytes;
  int64_t calls = 0;
  int64_t trial_calls = 0;
};

struct ProblemUse {
  Problem problem;
  std::string spec;
  int64_t calls = 0;  // Successful, and no trials. A listed problem has none.
  int64_t trial_calls = 0;
  int64_t failed_calls = 0;
  int64_t captured_calls = 0;  // Of `calls`.
  // What one step of one process runs; where steps are unknown, all the calls; 1 if listed.
  double calls_per_step = 0;
  std::vector<ChoiceUse>
      choices;                  // Most calls first: the first is the selected one, if it has any.
  std::vector<Choice> offered;  // By the legacy Get and Find calls.
  int64_t plans_built = 0;
  int64_t find_calls = 0;      // Legacy searches, each of which times the algorithms itself.
  int64_t preparation_ns = 0;  // Host time in heuristics, plan building and Find calls.
  int64_t trial_ns = 0;        // Host time from the first trial of a burst to its end.
  double first_seen = 0;       // The share of its process's calls that came before its first.
};

struct Model {
  std::string name;
  bool named_explicitly = false;
  bool is_list = false;     // Of specs: nothing ran.
  Environment environment;  // One name on unlike GPUs or cuDNN versions makes several models.
  int64_t processes = 0;
  std::optional<int64_t> steps;  // Of one process.
  bool steps_inferred = false;
  std::vector<ProblemUse> problems;  // In order of first call.
  std::vector<TuningOutcome> tuning;
};

struct Workload {
  std::vector<Model> models;
};

}  // namespace cudnntrace

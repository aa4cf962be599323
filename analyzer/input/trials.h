// Tells an autotuner's trials from real calls. docs/tracing.md gives the rules.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analyzer/input/sink.h"

namespace cudnntrace {

// Stands between the reader of one source and its sink, and sets Call::is_trial. A burst is a
// thread's run of calls of one problem that begins with a new choice or follows a preparation.
// Bursts are held back until they end; all other calls pass straight through.
class TrialFinder {
 public:
  explicit TrialFinder(Sink& sink) : sink_(sink) {}

  // These four are the sink's, and reach it in each thread's order.
  void site(uint32_t number, const Site& site);
  // `same_pack`: the call used the very variant pack of the thread's last call.
  void call(const Call& call, bool same_pack = false);
  void preparation(const Preparation& preparation);
  void step(const ModelName& model, int64_t thread, std::optional<int64_t> time_ns);

  // A plan that had run at the site was destroyed. A reader that cannot tell need not say.
  void plan_destroyed(uint32_t site, int64_t thread);
  // Passes on all that is held back. Call it at the end of the source.
  void finish();

  // Whether a call that is no trial has been passed on for the site.
  bool has_real_call(uint32_t site) const { return sites_[site].has_real_call; }

 private:
  struct SiteState {
    uint32_t problem;
    uint32_t choice;
    bool succeeds;
    bool was_called = false;
    bool has_real_call = false;
  };
  struct ProblemState {
    bool was_prepared = false;  // Both since its last call.
    int64_t plans_built = 0;
  };
  struct HeldCall {
    Call call;
    bool same_pack;
  };
  struct Burst {
    uint32_t problem;
    int64_t plans_built;  // Before its first call.
    std::vector<HeldCall> calls;
    std::vector<std::pair<size_t, Preparation>> preparations;  // Each after that many calls.
    size_t repeats = 0;                                        // Of the last call's choice.
    std::optional<size_t> first_loss;  // A plan was destroyed after that many calls.
    bool went_on_after_loss = false;
  };
  using Bursts = std::map<int64_t, Burst>;

  void pass(const Call& call);
  void close(Bursts::iterator burst);
  size_t count_trials(const Burst& burst) const;

  Sink& sink_;
  std::map<std::pair<std::string, int32_t>, uint32_t> problem_numbers_;  // By spec and device.
  std::map<std::optional<Choice>, uint32_t> choice_numbers_;
  std::vector<SiteState> sites_;
  std::vector<ProblemState> problems_;
  Bursts bursts_;  // By thread.
};

}  // namespace cudnntrace

// Lists, plans, times and checks the choices of one problem. Whatever concerns the problem as a
// whole throws Failure.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "analyzer/device/protocol.h"
#include "analyzer/device/worker/monitor.h"
#include "analyzer/device/worker/stopwatch.h"
#include "analyzer/device/worker/verdict.h"

namespace cudnntrace::device {

// What measuring needs, whatever the problem.
struct Instruments {
  explicit Instruments(int ordinal)
      : gpu(ordinal), stopwatch(gpu), monitor(gpu.pci_bus_id(), describe_gpu(ordinal).clock_khz) {}

  Gpu gpu;
  Stopwatch stopwatch;
  Monitor monitor;
};

class Bench {
 public:
  // `instruments` is null where there is no GPU.
  Bench(Problem problem, const Target& target, Instruments* instruments, Progress& progress);

  Listing list() { return replay_->list(); }
  std::vector<Plan> plan(const std::vector<Choice>& choices);
  std::vector<Samples> time(const std::vector<Choice>& choices, int rounds, Cache cache);
  Outcome check(const Choice& choice, const Choice& trusted);

 private:
  struct Contender {
    Executable executable;
    bool has_run = false;
    int64_t family = 0;  // The engine or algorithm.
    uint64_t last_use = 0;
  };
  using Kept = std::shared_ptr<Contender>;

  Kept contender(const Choice& choice, size_t index, bool will_run);
  void keep(const Choice& choice, const Kept& contender);
  Buffers& buffers();
  void launch(const Contender& contender);
  void run(Contender& contender, size_t index);
  double sample(Contender& contender, size_t index, Cache cache);
  std::string run_guarded(Contender& contender, size_t index);
  Notes notes_for_tolerance(const Choice& choice, const Contender& contender) const;
  Outcome check_against(const Choice& choice, Contender& checked, const Choice& trusted);

  Problem problem_;
  std::vector<Operand> operands_;
  Instruments* instruments_;
  Progress& progress_;
  std::unique_ptr<Replay> replay_;
  std::unique_ptr<Buffers> buffers_;
  std::optional<Reference> reference_;

  std::map<Choice, Kept> kept_;
  // Families whose calls wait for the stream. Each choice would take long to show that again.
  std::set<int64_t> unholdable_;
  int kept_weight_ = 0;
  uint64_t uses_ = 0;
  // Of the last execution, unless something else has been through the cache since.
  std::optional<int64_t> last_workspace_bytes_;
};

}  // namespace cudnntrace::device

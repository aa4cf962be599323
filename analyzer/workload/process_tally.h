// Counts the events of one source.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analyzer/workload/steps.h"
#include "analyzer/workload/workload.h"

namespace cudnntrace {

class ProcessTally {
 public:
  explicit ProcessTally(Source source) : source_(std::move(source)) {}

  const Source& source() const { return source_; }
  void site(const Site& site);
  void preparation(const Preparation& preparation);
  void step(const ModelName& model) { ++marked_steps_[model.name]; }

  void call(const Call& call) {
    if (call.site >= counts_.size()) return;
    SiteCount& count = counts_[call.site];
    if (call.is_trial || !bursts_.empty() || count.calls == 0) [[unlikely]] {
      note_rare_call(call);
      if (call.is_trial) return;
    }
    ++count.calls;
    if (count.order->calls++ < static_cast<int64_t>(kSampledCalls)) {
      count.order->first_sites.push_back(call.site);
    }
  }

  // One for each name and environment, with every problem that has a site.
  std::vector<Model> finish();

 private:
  // The calls of one model in one direction.
  struct Order {
    int64_t calls = 0;
    std::vector<uint32_t> first_sites;
  };
  struct SiteCount {
    int64_t calls = 0;
    Order* order = nullptr;
  };
  struct SiteDetail {
    Site site;
    ProblemUse use;  // Its trials and preparations.
    // Of its first call or trial: the time, then the order of arrival.
    std::optional<std::pair<int64_t, size_t>> first;
    int64_t calls_before = 0;
  };
  struct Burst {
    uint32_t site = 0;
    int64_t latest_ns = 0;
  };

  void note_rare_call(const Call& call);
  void time_trials(const Call& call, int64_t time_ns);
  ProblemUse use_of(uint32_t site) const;
  void fill(Model& model, const std::vector<uint32_t>& sites);

  Source source_;
  std::vector<SiteCount> counts_;
  std::vector<SiteDetail> details_;
  std::map<std::pair<std::string, bool>, Order> orders_;  // By model and is_backward().
  Order failures_;
  std::map<int64_t, Burst> bursts_;  // By thread.
  std::map<std::string, int64_t> marked_steps_;
  size_t sites_called_ = 0;
};

}  // namespace cudnntrace

// All that a thread needs to record a steady call without the lock.
#pragma once

#include <memory>

#include "shim/cache.h"
#include "shim/legacy_call.h"
#include "shim/recorder.h"
#include "shim/sites.h"

namespace cudnntrace::shim {

struct Handle;
struct Plan;

struct PlanCall {
  cudnnBackendDescriptor_t plan;
  Occasion occasion;
};

struct PlanSite {
  std::shared_ptr<Plan> plan;
  uint32_t site;
};

struct LegacyOccasion {
  LegacyCall call;
  Occasion occasion;
};

struct ThreadState {
  Recorder recorder;
  Cache<cudnnHandle_t, std::shared_ptr<Handle>> handles;
  Cache<PlanCall, PlanSite> plan_sites;
  Cache<LegacyOccasion, uint32_t> legacy_sites;
};

// A thread that ends hands its state on to the next, so short-lived threads add nothing.
ThreadState& this_thread();

// In the child of a fork.
void forget_parents_threads();

}  // namespace cudnntrace::shim

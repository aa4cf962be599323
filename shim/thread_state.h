// All that a thread needs to record a steady call without the lock.
#pragma once

#include <atomic>
#include <memory>

#include "shim/cache.h"
#include "shim/legacy_call.h"
#include "shim/recorder.h"
#include "shim/sites.h"
#include "shim/steady_state.h"

namespace cudnntrace::shim {

struct Handle {
  const Device* device;
  std::atomic<cudaStream_t> stream{nullptr};
  std::atomic<const ThreadState*> first_user{nullptr};
  std::atomic<bool> has_several_users{false};
};

struct KnownHandle {
  const Cudnn* cudnn = nullptr;
  uint64_t destructions = 0;
  std::shared_ptr<Handle> handle;
};

struct PlanCall {
  cudnnBackendDescriptor_t plan;
  Occasion occasion;
};

struct PlanSite {
  uint64_t destructions;
  uint32_t plan_number;
  uint32_t site;
};

struct LegacyOccasion {
  LegacyCall call;
  Occasion occasion;
};

// A convolution, by the addresses of its descriptors.
struct LegacyArguments {
  const void *x, *w, *convolution, *y;
  Op op;
  int algorithm;
  uint64_t alignments;
  uint64_t workspace_bytes;
  Occasion occasion;
};

// Holds for as long as the descriptors and the scalars do not change.
struct LegacyShortcut {
  uint32_t changes;
  Scalars scalars;
  bool has_doubles;
  uint32_t site;
};

struct alignas(kCacheLineBytes) ThreadState {
  Recorder recorder;
  Cache<PlanCall, PlanSite> plan_sites;
  Cache<cudnnHandle_t, KnownHandle> handles;
  Cache<LegacyOccasion, uint32_t> legacy_sites;
  Cache<LegacyArguments, LegacyShortcut> legacy_shortcuts;
};

// A thread that ends hands its state on to the next, so short-lived threads add nothing.
ThreadState& take_thread_state();

inline ThreadState& this_thread() {
  return steady_thread.state ? *steady_thread.state : take_thread_state();
}

// In the child of a fork.
void forget_parents_threads();

}  // namespace cudnntrace::shim

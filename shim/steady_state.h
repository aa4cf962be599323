// All that a steady call reads, but for its plan's site and the trace itself.
//
// Between two calls a framework empties the CPU's caches, so a steady call costs the cache lines
// and pages that it touches, not its instructions. Hence one struct a thread and one a process.
#pragma once

#include <atomic>
#include <cstdint>

#include "shim/clock.h"
#include "shim/real_cudnn.h"
#include "shim/sites.h"

namespace cudnntrace::shim {

struct ThreadState;

constexpr size_t kCacheLineBytes = 64;
constexpr size_t kMaxCudnns = 4;

// What the thread's last handle stood for.
struct HandleContext {
  const Cudnn* cudnn = nullptr;
  cudnnHandle_t handle = nullptr;
  uint64_t context_changes = 0;
  const trace::Model* model = nullptr;
  const Device* device = nullptr;
  cudaStream_t stream = nullptr;
};

struct alignas(kCacheLineBytes) SteadyThread {
  // Programs make and destroy a variant pack for each call, so packs stay out of the shared table.
  cudnnBackendDescriptor_t newest_pack = nullptr;
  uint64_t creations_at_newest_pack = 0;
  cudnnBackendDescriptor_t last_calls_pack = nullptr;
  ThreadState* state = nullptr;
  // What reaches cuDNN from inside a hook is not the program's doing.
  bool is_inside_hook = false;
  ClockAnchor clock;
  HandleContext context;
};
inline constinit thread_local SteadyThread steady_thread;

// Addresses are used again, so what a thread remembers of one holds only while a count stands
// still. The alignment keeps the counts on one page with the first cuDNNs.
struct alignas(2048) SteadyProcess {
  // The code of one library that is linked to cudnns[0]. Most processes have no other.
  std::atomic<uintptr_t> client_begin{0};
  std::atomic<uintptr_t> client_size{0};
  // Of backend descriptors other than variant packs.
  std::atomic<uint64_t> creations{0};
  // Of handles, and of plans that had run.
  std::atomic<uint64_t> destructions{0};
  // Of anything in another thread's HandleContext.
  std::atomic<uint64_t> context_changes{0};
  std::atomic<bool> has_stopped_recording{false};
  // A program that convolves through the graph API alone is spared the counting.
  std::atomic<bool> counts_legacy_changes{false};
  // The first that are observed, by their numbers.
  Cudnn cudnns[kMaxCudnns];
};
inline constinit SteadyProcess steady_process;

// The program orders its own uses of a handle or a descriptor, and with them these counts.
inline uint64_t count_of(const std::atomic<uint64_t>& count) {
  return count.load(std::memory_order_relaxed);
}

inline bool is_main_client(const void* code) {
  const uintptr_t size = steady_process.client_size.load(std::memory_order_acquire);
  return reinterpret_cast<uintptr_t>(code) -
             steady_process.client_begin.load(std::memory_order_relaxed) <
         size;
}

// Here and in the shortcuts, conditions are joined into one: a jump is dear where the CPU has
// forgotten which way it goes.
inline bool all_of(auto... conditions) { return (1 & ... & static_cast<int>(conditions)) != 0; }

inline bool is_in_context(const Cudnn& cudnn, cudnnHandle_t handle) {
  const HandleContext& context = steady_thread.context;
  return all_of(context.handle == handle, context.cudnn == &cudnn,
                context.context_changes == count_of(steady_process.context_changes));
}

}  // namespace cudnntrace::shim

// Counts changes to legacy descriptors, so that a call need not read again those that have had
// none.
#pragma once

#include <atomic>
#include <cstdint>

#include "shim/legacy_call.h"
#include "shim/steady_state.h"

namespace cudnntrace::shim {

// Descriptors share the counters, which at worst costs a needless reading.
inline std::atomic<uint32_t>& changes_of(const void* descriptor) {
  constexpr int kBits = 12;
  static constinit std::atomic<uint32_t> counters[1 << kBits]{};
  return counters[reinterpret_cast<uintptr_t>(descriptor) * 0x9e3779b97f4a7c15 >> (64 - kBits)];
}

inline uint32_t count_changes(const Operands& operands) {
  std::atomic<bool>& counts = steady_process.counts_legacy_changes;
  if (!counts.load(std::memory_order_relaxed)) counts = true;
  const auto of = [](const void* one) { return changes_of(one).load(std::memory_order_relaxed); };
  return of(operands.x) + of(operands.w) + of(operands.convolution) + of(operands.y);
}

template <class Argument>
void count_change(Argument argument) {
  if constexpr (std::is_same_v<Argument, cudnnTensorDescriptor_t> ||
                std::is_same_v<Argument, cudnnFilterDescriptor_t> ||
                std::is_same_v<Argument, cudnnConvolutionDescriptor_t>) {
    changes_of(argument).fetch_add(1, std::memory_order_relaxed);
  }
}

cudnnStatus_t on_descriptor_change(auto real, auto... arguments) {
  if (steady_process.counts_legacy_changes.load(std::memory_order_relaxed)) [[unlikely]] {
    (count_change(arguments), ...);
  }
  return real(arguments...);
}

}  // namespace cudnntrace::shim

// Times one execution on the GPU. The whole timed sequence is in Stopwatch::time().
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <thread>

#include "analyzer/device/worker/gpu.h"

namespace cudnntrace::device {

class Stopwatch {
 public:
  explicit Stopwatch(const Gpu& gpu);

  // The microseconds that the work queued by `launch` takes. With `hold`, the stream stands still
  // until all of it is queued, so that the host's time stays out. Some work cannot be queued
  // while the stream stands still: then the hold is broken, and the answer is nothing.
  std::optional<double> time(const std::function<void()>& launch, Cache cache, bool hold);

 private:
  void flush_cache() const;
  void release(uint32_t ticket) const;
  void break_stuck_holds(const std::stop_token& stop);

  const Gpu& gpu_;
  int64_t flush_bytes_;
  Allocation flush_;
  CUevent_st* start_;
  CUevent_st* stop_;
  SharedWord gate_;
  bool can_hold_ = true;
  uint32_t tickets_ = 0;
  std::atomic<uint32_t> held_ticket_ = 0;  // 0 while nothing is being queued.
  std::jthread watchdog_;
};

}  // namespace cudnntrace::device

#include "analyzer/device/worker/stopwatch.h"

#include <algorithm>

#include "analyzer/support/console.h"

namespace cudnntrace::device {
namespace {

// Far longer than queueing any call takes, unless it waits for the stream or fills its queue.
constexpr std::chrono::milliseconds kLongestHold{100};
// With no hold, this many flushes keep the GPU busy while the host queues the work.
constexpr int kFlushesInPlaceOfHold = 8;

}  // namespace

Stopwatch::Stopwatch(const Gpu& gpu)
    : gpu_(gpu),
      // Twice the cache, since its replacement is not strictly oldest first.
      flush_bytes_(2 * std::max<int64_t>(gpu.cache_bytes(), 1 << 20)),
      flush_(flush_bytes_),
      start_(gpu.make_event()),
      stop_(gpu.make_event()),
      gate_(gpu.make_shared_word()),
      watchdog_([this](const std::stop_token& stop) { break_stuck_holds(stop); }) {}

std::optional<double> Stopwatch::time(const std::function<void()>& launch, Cache cache, bool hold) {
  const int flushes = cache == Cache::kWarm ? 0 : hold && can_hold_ ? 1 : kFlushesInPlaceOfHold;
  for (int i = 0; i < flushes; ++i) flush_cache();

  const uint32_t ticket = ++tickets_;
  held_ticket_ = ticket;
  if (hold && can_hold_ && !gpu_.wait_for(gate_, ticket)) {
    can_hold_ = false;
    warn("this driver cannot hold a stream, so short kernels' times may include launch cost");
    return time(launch, cache, false);
  }
  try {
    gpu_.record(start_);
    launch();
    gpu_.record(stop_);
  } catch (...) {
    held_ticket_ = 0;
    release(ticket);
    throw;
  }
  const bool broken = held_ticket_.exchange(0) == 0;
  release(ticket);

  gpu_.synchronize();
  if (broken && hold && can_hold_) return std::nullopt;
  return gpu_.microseconds_between(start_, stop_);
}

void Stopwatch::flush_cache() const { gpu_.fill(flush_.address(), 0, flush_bytes_); }

void Stopwatch::release(uint32_t ticket) const {
  // Never backwards: the watchdog may come late with an earlier ticket.
  const std::atomic_ref<uint32_t> gate(*gate_.host);
  for (uint32_t open = gate; open < ticket && !gate.compare_exchange_weak(open, ticket);) {
  }
}

void Stopwatch::break_stuck_holds(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    uint32_t ticket = held_ticket_;
    std::this_thread::sleep_for(kLongestHold);
    if (ticket != 0 && held_ticket_.compare_exchange_strong(ticket, 0)) release(ticket);
  }
}

}  // namespace cudnntrace::device

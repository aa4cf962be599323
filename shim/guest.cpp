#include "shim/guest.h"

#include <unwind.h>

#include <atomic>

#include "shim/messages.h"

namespace cudnntrace::shim {
namespace {

constinit thread_local std::atomic<int> mutexes_in_use{0};

}  // namespace

void ProcessMutex::lock() {
  mutexes_in_use.fetch_add(1, std::memory_order_relaxed);
  mutex_.lock();
}

void ProcessMutex::unlock() {
  mutex_.unlock();
  mutexes_in_use.fetch_sub(1, std::memory_order_relaxed);
}

bool ProcessMutex::is_in_use_here() { return mutexes_in_use != 0; }

ProcessMutex& process_mutex() {
  static constinit ProcessMutex mutex;
  return mutex;
}

// Our own copy of the unwinder sets itself up when it first begins a walk, and aborts if it is
// handed another's before that.
void prepare_unwinder() {
  _Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
}

void report_failure(const std::exception& error) {
  static constinit std::atomic_flag reported;
  if (!reported.test_and_set()) print_warning({"the trace may lack calls: ", error.what()});
}

}  // namespace cudnntrace::shim

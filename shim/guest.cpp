#include "shim/guest.h"

#include <atomic>

#include "shim/messages.h"

namespace cudnntrace::shim {

std::mutex& process_mutex() {
  static constinit std::mutex mutex;
  return mutex;
}

void report_failure(const std::exception& error) {
  static constinit std::atomic_flag reported;
  if (!reported.test_and_set()) print_warning({"the trace may lack calls: ", error.what()});
}

}  // namespace cudnntrace::shim

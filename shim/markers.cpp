// The functions behind include/cudnntrace.h.
#include "shim/guest.h"
#include "shim/models.h"
#include "shim/thread_state.h"

namespace shim = cudnntrace::shim;

extern "C" __attribute__((visibility("default"))) void cudnntrace_model(const char* name) {
  shim::fenced([name] { shim::set_model(name ? name : ""); });
}

extern "C" __attribute__((visibility("default"))) void cudnntrace_step() {
  const shim::InsideHook inside;
  shim::fenced([] {
    if (shim::is_recording()) shim::this_thread().recorder.step(shim::current_model());
  });
}

// Nothing but dlclose tells that a library is gone.
#include <dlfcn.h>

#include "shim/clients.h"
#include "shim/guest.h"
#include "shim/loaded_objects.h"

namespace shim = cudnntrace::shim;

extern "C" __attribute__((visibility("default"))) int dlclose(void* handle) noexcept {
  using Dlclose = int (*)(void*);
  static constinit std::atomic<Dlclose> next{nullptr};
  if (!next) next = reinterpret_cast<Dlclose>(shim::find_symbol(RTLD_NEXT, "dlclose"));
  const int result = next.load()(handle);
  if (result == 0) shim::fenced(shim::forget_unloaded_clients);
  return result;
}

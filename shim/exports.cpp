// The doors into the shim: cuDNN's names for linked programs, and addresses for dlsym.
#include "shim/exports.h"

#include <array>
#include <atomic>
#include <utility>

#include "shim/arity.h"
#include "shim/backend_hooks.h"
#include "shim/binding.h"
#include "shim/guest.h"
#include "shim/handles.h"
#include "shim/legacy_changes.h"
#include "shim/legacy_hooks.h"
#include "shim/messages.h"

namespace cudnntrace::shim {
namespace {

// Only a program that probes for a function, with a weak symbol or RTLD_NEXT, can get here.
[[gnu::cold]] cudnnStatus_t refuse(const char* name) {
  static constinit std::atomic_flag reported;
  if (!reported.test_and_set()) {
    fenced([name] { print_warning({name, " was called, and no loaded cuDNN has it"}); });
  }
  return CUDNN_STATUS_NOT_INITIALIZED;
}

#define ROUTE(name, arity, hook)                                                        \
  [[gnu::hot]] inline cudnnStatus_t route_##name(                                       \
      const Cudnn& cudnn, CUDNNTRACE_LIST_##arity(CUDNNTRACE_PARAMETER, name)) {        \
    if (!cudnn.name) return refuse(#name);                                              \
    if (inside_hook || !cudnn.is_observed) {                                            \
      return cudnn.name(CUDNNTRACE_LIST_##arity(CUDNNTRACE_ARGUMENT, name));            \
    }                                                                                   \
    const InsideHook inside;                                                            \
    return hook(cudnn, cudnn.name, CUDNNTRACE_LIST_##arity(CUDNNTRACE_ARGUMENT, name)); \
  }
CUDNNTRACE_HOOKED(ROUTE)

template <size_t kNumber, auto kRoute, class... Arguments>
cudnnStatus_t route_to_numbered(Arguments... arguments) {
  return kRoute(numbered_cudnn(kNumber), arguments...);
}

template <auto kRoute, class... Arguments>
void* entry_point_for(const Cudnn& cudnn, cudnnStatus_t (*real)(Arguments...)) {
  constexpr auto kEntries = []<size_t... kNumbers>(std::index_sequence<kNumbers...>) {
    return std::array{&route_to_numbered<kNumbers, kRoute, Arguments...>...};
  }(std::make_index_sequence<kMaxCudnns>());
  const bool has_entry = real && cudnn.is_observed && cudnn.number < kMaxCudnns;
  return reinterpret_cast<void*>(has_entry ? kEntries[cudnn.number] : real);
}

}  // namespace

bool is_hooked(std::string_view name) {
#define MATCH(function, ...) \
  if (name == #function) return true;
  CUDNNTRACE_HOOKED(MATCH)
  return false;
}

void* entry_point(const Cudnn& cudnn, std::string_view name) {
  static constinit std::atomic_flag reported;
  if (cudnn.number >= kMaxCudnns && !reported.test_and_set()) {
    warn("this process holds more than 4 copies of cuDNN; calls through dlsym are not traced in " +
         cudnn.path);
  }
#define ENTRY(function, ...) \
  if (name == #function) return entry_point_for<route_##function>(cudnn, cudnn.function);
  CUDNNTRACE_HOOKED(ENTRY)
  return nullptr;
}

}  // namespace cudnntrace::shim

#define EXPORT(name, arity, hook)                                                  \
  extern "C" __attribute__((visibility("default"), hot)) cudnnStatus_t name(       \
      CUDNNTRACE_LIST_##arity(CUDNNTRACE_PARAMETER, name)) {                       \
    namespace shim = cudnntrace::shim;                                             \
    return shim::route_##name(shim::cudnn_for_call(__builtin_return_address(0)),   \
                              CUDNNTRACE_LIST_##arity(CUDNNTRACE_ARGUMENT, name)); \
  }
CUDNNTRACE_HOOKED(EXPORT)

// The doors into the shim: cuDNN's names for linked programs, and addresses for dlsym.
#include "shim/exports.h"

#include <array>
#include <atomic>
#include <utility>

#include "shim/arity.h"
#include "shim/backend_hooks.h"
#include "shim/clients.h"
#include "shim/guest.h"
#include "shim/handles.h"
#include "shim/legacy_changes.h"
#include "shim/legacy_hooks.h"
#include "shim/messages.h"
#include "shim/steady_calls.h"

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

#define PARAMETERS(name, arity) CUDNNTRACE_LIST_##arity(CUDNNTRACE_PARAMETER, name)
#define ARGUMENTS(name, arity) CUDNNTRACE_LIST_##arity(CUDNNTRACE_ARGUMENT, name)

template <auto kHook>
constexpr auto kCall =
    [](const Cudnn& cudnn, auto... arguments) { return kHook(arguments..., cudnn); };

// The cuDNN comes last here and below, so that a jump leaves the arguments in their registers.
#define HOOK(name, arity, hook)                                                              \
  [[gnu::noinline]] cudnnStatus_t hook_##name(PARAMETERS(name, arity), const Cudnn& cudnn) { \
    if (steady_thread.is_inside_hook || !cudnn.is_observed) {                                \
      return cudnn.name(ARGUMENTS(name, arity));                                             \
    }                                                                                        \
    const InsideHook inside;                                                                 \
    return hook(cudnn, cudnn.name, ARGUMENTS(name, arity));                                  \
  }
CUDNNTRACE_STEADY(HOOK)
CUDNNTRACE_OTHERS(HOOK)

#define ROUTE(name, arity, call)                                                             \
  [[gnu::always_inline]] inline cudnnStatus_t route_##name(const Cudnn& cudnn,               \
                                                           PARAMETERS(name, arity)) {        \
    if (!cudnn.name) return refuse(#name);                                                   \
    return call;                                                                             \
  }                                                                                          \
  [[gnu::noinline]] cudnnStatus_t bind_##name(PARAMETERS(name, arity), const void* caller) { \
    return route_##name(find_cudnn_for_call(caller), ARGUMENTS(name, arity));                \
  }
#define ROUTE_STEADY(name, arity, hook) \
  ROUTE(name, arity, shortcut::hook(cudnn, kCall<hook_##name>, ARGUMENTS(name, arity)))
#define ROUTE_CHANGE(name, arity) \
  ROUTE(name, arity, on_descriptor_change(cudnn.name, ARGUMENTS(name, arity)))
#define ROUTE_OTHER(name, arity, hook) \
  ROUTE(name, arity, hook_##name(ARGUMENTS(name, arity), cudnn))
CUDNNTRACE_STEADY(ROUTE_STEADY)
CUDNNTRACE_CHANGES(ROUTE_CHANGE)
CUDNNTRACE_OTHERS(ROUTE_OTHER)

template <size_t kNumber, auto kRoute, class... Arguments>
cudnnStatus_t route_to_numbered(Arguments... arguments) {
  return kRoute(steady_process.cudnns[kNumber], arguments...);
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
         std::string(cudnn.path));
  }
#define ENTRY(function, ...) \
  if (name == #function) return entry_point_for<route_##function>(cudnn, cudnn.function);
  CUDNNTRACE_HOOKED(ENTRY)
  return nullptr;
}

}  // namespace cudnntrace::shim

#define EXPORT(name, arity, attributes)                                                \
  extern "C" __attribute__((visibility("default"), attributes)) cudnnStatus_t name(    \
      PARAMETERS(name, arity)) {                                                       \
    namespace shim = cudnntrace::shim;                                                 \
    const void* caller = __builtin_return_address(0);                                  \
    if (!shim::is_main_client(caller)) [[unlikely]] {                                  \
      return shim::bind_##name(ARGUMENTS(name, arity), caller);                        \
    }                                                                                  \
    return shim::route_##name(shim::steady_process.cudnns[0], ARGUMENTS(name, arity)); \
  }
// Being hot puts them side by side.
#define EXPORT_HOT(name, arity, ...) EXPORT(name, arity, hot)
#define EXPORT_OTHER(name, arity, ...) EXPORT(name, arity, )
CUDNNTRACE_STEADY(EXPORT_HOT)
CUDNNTRACE_CHANGES(EXPORT_HOT)
CUDNNTRACE_OTHERS(EXPORT_OTHER)

#include "shim/binding.h"

#include <dlfcn.h>

#include <atomic>
#include <list>

#include "shim/guest.h"
#include "shim/loaded_objects.h"
#include "shim/messages.h"
#include "shim/settings.h"

namespace cudnntrace::shim {
namespace {

// Every cuDNN exports it, and the shim does not.
constexpr char kTelltale[] = "cudnnGetVersion";
constexpr uintptr_t kCodePageBytes = 4096;

// The list only grows, so it is read without the lock.
struct ListedClient : Client {
  const ListedClient* next;
};
constinit std::atomic<const ListedClient*> clients{nullptr};
constinit std::atomic<const Cudnn*> numbered[kMaxCudnns]{};

struct Known {
  std::list<Cudnn> all;
  size_t observed = 0;
};

const Cudnn& no_cudnn() {
  static const Cudnn& none = *new Cudnn();
  return none;
}

// Where to look for cuDNN's functions, in order.
using Scopes = std::vector<void*>;

CudnnFunctions functions_in(const Scopes& scopes) {
  const std::optional<LoadedObject> shim = object_at(&clients);
  const auto find = [&](const char* name) -> void* {
    for (void* scope : scopes) {
      void* symbol = find_symbol(scope, name);
      const auto at = reinterpret_cast<uintptr_t>(symbol);
      if (symbol && (at < shim->begin || at >= shim->end)) return symbol;
    }
    return nullptr;
  };
  CudnnFunctions functions;
#define FIND(name, ...) functions.name = reinterpret_cast<decltype(functions.name)>(find(#name));
  CUDNNTRACE_HOOKED(FIND)
  CUDNNTRACE_CALLED(FIND)
#undef FIND
  return functions;
}

std::string path_of(const CudnnFunctions& functions) {
  const auto library = object_at(reinterpret_cast<void*>(functions.cudnnGetVersion));
  if (!library || library->path.empty()) return {};
  // Left open, so that the functions stay where they are.
  library->open();
  // Not realpath: cuDNN finds its parts beside the name by which it was loaded.
  return from_start_folder(library->path);
}

void announce(const Cudnn& cudnn) {
  int hooks = 0;
#define COUNT(name, ...) hooks += cudnn.name != nullptr;
  CUDNNTRACE_HOOKED(COUNT)
#undef COUNT
  inform("hooked " + std::to_string(hooks) + " functions of cuDNN " +
         std::to_string(cudnn.version) + " in " +
         (cudnn.path.empty() ? "the program" : cudnn.path));
}

const Cudnn& cudnn_in(const Scopes& scopes, bool is_for_program) {
  Cudnn found{{}, functions_in(scopes)};
  if (found == CudnnFunctions{}) return no_cudnn();
  found.is_recorded = is_for_program && settings().records;
  found.is_observed = found.is_recorded || (is_for_program && !settings().tuning_path.empty());
  const auto find_known = [&found](const Known& known) -> const Cudnn* {
    for (const Cudnn& cudnn : known.all) {
      if (cudnn == found && cudnn.is_observed == found.is_observed) return &cudnn;
    }
    return nullptr;
  };
  if (const Cudnn* same = find_known(*Locked<Known>())) return *same;

  found.path = path_of(found);
  if (found.is_observed && found.cudnnGetVersion) found.version = found.cudnnGetVersion();
  const Locked<Known> known;
  if (const Cudnn* same = find_known(*known)) return *same;
  Cudnn& added = known->all.emplace_back(found);
  if (added.is_observed) {
    added.number = known->observed++;
    if (added.number < kMaxCudnns) numbered[added.number] = &added;
    announce(added);
  }
  return added;
}

int major_version_in(void* scope) {
  const auto get = reinterpret_cast<size_t (*)()>(find_symbol(scope, kTelltale));
  const size_t version = get ? get() : 0;
  return static_cast<int>(version / (version < 90000 ? 1000 : 10000));
}

// The loader looks in the global scope before a library's own dependencies. A linked call,
// unlike dlsym, passes over a cuDNN of another major version, whose symbols have another version.
const Cudnn& cudnn_seen_by(const std::optional<LoadedObject>& caller, bool is_linked) {
  void* own = caller && !caller->path.empty() ? caller->open() : nullptr;
  const bool is_for_program = !caller || !caller->is_part_of_cudnn();
  Scopes scopes{RTLD_NEXT};
  if (own) {
    const int global_major = is_linked && is_for_program ? major_version_in(RTLD_NEXT) : 0;
    const int own_major = global_major ? major_version_in(own) : 0;
    if (own_major && own_major != global_major) scopes.clear();
    scopes.insert(is_for_program ? scopes.end() : scopes.begin(), own);
  }
  const Cudnn& cudnn = cudnn_in(scopes, is_for_program);
  if (own) dlclose(own);
  return cudnn;
}

// For a caller that does not name cuDNN among its dependencies, and for a tail call, whose return
// address is not in the library that made it.
const Cudnn& any_loaded_cudnn() {
  for (const LoadedObject& object : loaded_objects()) {
    if (object.is_shim()) continue;
    void* handle = object.open();
    if (!handle) continue;
    const Cudnn& cudnn = find_symbol(handle, kTelltale) ? cudnn_in({handle}, true) : no_cudnn();
    dlclose(handle);
    if (&cudnn != &no_cudnn()) return cudnn;
  }
  return no_cudnn();
}

const Cudnn& bind_caller(const void* caller) {
  const std::optional<LoadedObject> object = object_at(caller);
  const Cudnn* cudnn = &cudnn_seen_by(object, true);
  if (cudnn == &no_cudnn()) cudnn = &any_loaded_cudnn();
  if (cudnn == &no_cudnn()) return *cudnn;
  // Generated code lies in no object.
  const uintptr_t page = reinterpret_cast<uintptr_t>(caller) & ~(kCodePageBytes - 1);
  const std::lock_guard lock(process_mutex());
  clients = new ListedClient{
      {object ? object->begin : page, object ? object->end : page + kCodePageBytes, cudnn},
      clients};
  return *cudnn;
}

}  // namespace

[[gnu::hot]] const Cudnn& find_cudnn_for_call(const void* caller) {
  for (const auto* client = clients.load(std::memory_order_acquire); client;
       client = client->next) {
    if (!client->holds(caller)) continue;
    if (!inside_hook) last_client = *client;
    return *client->cudnn;
  }
  const InsideHook inside;
  const Cudnn* cudnn = &no_cudnn();
  fenced([&] { cudnn = &bind_caller(caller); });
  return *cudnn;
}

const Cudnn& cudnn_in_library(void* handle) { return cudnn_in({handle}, true); }

const Cudnn& cudnn_in_scope_of(const void* caller) {
  return cudnn_seen_by(object_at(caller), false);
}

const Cudnn& numbered_cudnn(size_t number) {
  return *numbered[number].load(std::memory_order_acquire);
}

}  // namespace cudnntrace::shim

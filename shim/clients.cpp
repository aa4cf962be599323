#include "shim/clients.h"

#include <algorithm>
#include <atomic>

#include "shim/binding.h"
#include "shim/guest.h"

namespace cudnntrace::shim {
namespace {

constexpr uintptr_t kCodePageBytes = 4096;

struct Client {
  uintptr_t begin;
  std::atomic<uintptr_t> size;  // 0 once it is unloaded.
  const Cudnn* cudnn;
  Client* next;
};
// The list only grows, so it is read without the lock.
constinit std::atomic<Client*> clients{nullptr};

void add_client(uintptr_t begin, uintptr_t size, const Cudnn& cudnn) {
  const std::lock_guard lock(process_mutex());
  Client* client = clients;
  while (client && !(client->begin == begin && client->cudnn == &cudnn)) client = client->next;
  if (client) {
    client->size = size;
  } else {
    clients = new Client{begin, size, &cudnn, clients};
  }
  if (&cudnn == steady_process.cudnns && size > kCodePageBytes && steady_process.client_size == 0) {
    steady_process.client_begin = begin;
    steady_process.client_size = size;
  }
}

const Cudnn& bind_caller(const void* caller) {
  const std::optional<LoadedObject> object = object_at(caller);
  const Cudnn& cudnn = cudnn_linked_to(object);
  if (&cudnn == &no_cudnn()) return cudnn;
  if (object) {
    add_client(object->begin, object->end - object->begin, cudnn);
  } else {  // Generated code lies in no object.
    add_client(reinterpret_cast<uintptr_t>(caller) & ~(kCodePageBytes - 1), kCodePageBytes, cudnn);
  }
  return cudnn;
}

}  // namespace

const Cudnn& find_cudnn_for_call(const void* caller) {
  for (const Client* client = clients; client; client = client->next) {
    if (reinterpret_cast<uintptr_t>(caller) - client->begin < client->size) return *client->cudnn;
  }
  const InsideHook inside;
  const Cudnn* cudnn = &no_cudnn();
  fenced([&] { cudnn = &bind_caller(caller); });
  return *cudnn;
}

void forget_unloaded_clients() {
  Client* const newest = clients;
  if (!newest) return;
  const std::vector<LoadedObject> loaded = loaded_objects();
  const std::lock_guard lock(process_mutex());
  for (Client* client = newest; client; client = client->next) {
    if (std::ranges::count(loaded, client->begin, &LoadedObject::begin) != 0) continue;
    client->size = 0;
    if (client->begin == steady_process.client_begin) steady_process.client_size = 0;
  }
}

}  // namespace cudnntrace::shim

#include "shim/thread_state.h"

#include <pthread.h>

#include <vector>

#include "shim/guest.h"

namespace cudnntrace::shim {
namespace {

struct Spares {
  Spares() { has_key = pthread_key_create(&key, hand_on) == 0; }
  static void hand_on(void*);

  pthread_key_t key{};
  bool has_key;
  std::vector<ThreadState*> states;
};

void Spares::hand_on(void*) {
  if (!own_state) return;
  own_state->recorder.change_hands();
  fenced([] { Locked<Spares>()->states.push_back(own_state); });
  own_state = nullptr;
}

ThreadState* take_spare() {
  const Locked<Spares> spares;
  if (spares->has_key) pthread_setspecific(spares->key, &*spares);
  if (spares->states.empty()) return new ThreadState();
  ThreadState* spare = spares->states.back();
  spares->states.pop_back();
  return spare;
}

}  // namespace

ThreadState& take_thread_state() { return *(own_state = take_spare()); }

// They are left in memory, which stays shared with the parent for as long as nothing touches it.
void forget_parents_threads() {
  own_state = nullptr;
  Locked<Spares>()->states.clear();
}

}  // namespace cudnntrace::shim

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

void give_up_state() {
  steady_thread.state = nullptr;
  steady_thread.context = {};
}

void Spares::hand_on(void*) {
  if (!steady_thread.state) return;
  steady_thread.state->recorder.change_hands();
  fenced([] { Locked<Spares>()->states.push_back(steady_thread.state); });
  give_up_state();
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

ThreadState& take_thread_state() { return *(steady_thread.state = take_spare()); }

// They are left in memory, which stays shared with the parent for as long as nothing touches it.
void forget_parents_threads() {
  give_up_state();
  Locked<Spares>()->states.clear();
}

}  // namespace cudnntrace::shim

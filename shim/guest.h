// What keeps the shim from disturbing its host: its locks, and a fence around its own work.
#pragma once

#include <pthread.h>

#include <cerrno>
#include <exception>
#include <mutex>

#include "shim/steady_state.h"

namespace cudnntrace::shim {

// A lock that is held across fork().
class ProcessMutex {
 public:
  void lock();
  void unlock();
  // Whether this thread holds one or waits for one, as a signal handler may find.
  static bool is_in_use_here();

 private:
  std::mutex mutex_;
};

// Guards all that threads share. Steady calls never take it. It is never held twice, nor across a
// call into cuDNN, dlopen or dlsym, which have locks of their own.
ProcessMutex& process_mutex();

// Shared state that can be reached only with the lock held. It is never destroyed, because the
// host may call cuDNN from its own destructors.
template <class State>
class Locked {
 public:
  Locked() : lock_(process_mutex()) {
    if (!state_) state_ = new State();
  }
  State* operator->() const { return state_; }
  State& operator*() const { return *state_; }

 private:
  static inline State* state_ = nullptr;
  std::lock_guard<ProcessMutex> lock_;
};

class InsideHook {
 public:
  InsideHook() { steady_thread.is_inside_hook = true; }
  InsideHook(const InsideHook&) = delete;
  ~InsideHook() { steady_thread.is_inside_hook = was_inside_; }

 private:
  bool was_inside_ = steady_thread.is_inside_hook;
};

// Lets the host's unwinder pass through a hook, as when a thread is cancelled inside cuDNN.
void prepare_unwinder();

void report_failure(const std::exception& error);

// Runs work of the shim's own. No exception and no change to errno reaches the host, and the
// thread is not cancelled in it.
template <class Work>
void fenced(const Work& work) {
  const int host_errno = errno;
  int cancelling = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
  try {
    work();
  } catch (const std::exception& error) {
    report_failure(error);
  }
  pthread_setcancelstate(cancelling, nullptr);
  errno = host_errno;
}

}  // namespace cudnntrace::shim

// What keeps the shim from disturbing its host: one lock, and a fence around its own work.
//
// Between two calls a framework empties the CPU's caches, so a steady call costs the lines and
// pages that it touches. Its functions are marked hot, which puts them side by side.
#pragma once

#include <cerrno>
#include <exception>
#include <mutex>

namespace cudnntrace::shim {

// Guards all that threads share, and is held across fork(). Steady calls never take it. It is
// never held twice, nor across a call into cuDNN, dlopen or dlsym, which have locks of their own.
std::mutex& process_mutex();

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
  std::lock_guard<std::mutex> lock_;
};

// Whether this thread is in a hook. What reaches cuDNN from there is not the program's doing.
inline constinit thread_local bool inside_hook = false;

class InsideHook {
 public:
  InsideHook() { inside_hook = true; }
  InsideHook(const InsideHook&) = delete;
  ~InsideHook() { inside_hook = was_inside_; }

 private:
  bool was_inside_ = inside_hook;
};

void report_failure(const std::exception& error);

// errno is a call into the C library, and a steady call has no other need of that page.
inline constinit thread_local int* errno_address = nullptr;

// Runs work of the shim's own. No exception and no change to errno reaches the host.
template <class Work>
void fenced(const Work& work) {
  if (!errno_address) errno_address = &errno;
  const int host_errno = *errno_address;
  try {
    work();
  } catch (const std::exception& error) {
    report_failure(error);
  }
  *errno_address = host_errno;
}

}  // namespace cudnntrace::shim

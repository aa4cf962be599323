// A linked client of the tiny cuDNN that does what its arguments say, in order:
//
//   calls=N, shapes=N  N legacy calls, of one problem or of one each
//   cycle=N            N legacy calls of 68 problems in turn
//   plans=N, shared=N  N graph calls, each with a new plan or all with the process's one plan
//   threads=N          the next action on N threads at once;  waves=N: on N threads in turn
//   fork=N             the next action in N children, while this process goes on
//   busy_fork=N        the same, while four threads make 500 graph calls each
//   until_killed=FILE  calls without end, and keeps their count in the file
//
// and the actions in act(). It fails if cuDNN does. As a library, its entry is run_client().
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "shim/include/cudnntrace.h"
#include "tests/shim/convolutions.h"
#include "tests/shim/host.h"

namespace shim_test {
namespace {

void call_until_killed(const std::string& path) {
  const int file = open(path.c_str(), O_RDWR);
  auto* count = static_cast<volatile int64_t*>(
      mmap(nullptr, sizeof(int64_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  const Handle handle;
  for (int64_t done = 0;;) {
    succeeds(LegacyConvolution(static_cast<int>(1 + done / 100)).run(handle.raw));
    *count = ++done;
#ifndef LEGACY_ONLY
    static const Descriptor plan = make_plan(1);
    succeeds(execute(handle.raw, plan));
    *count = ++done;
#endif
  }
}

bool convolve(const std::string& name, int count) {
  if (name == "calls" || name == "shapes" || name == "cycle") {
    const Handle handle;
    for (int i = 0; i < count; ++i) {
      const LegacyConvolution convolution(1 + i % (name == "calls"   ? 1
                                                   : name == "cycle" ? 68
                                                                     : count));
      errno = EDOM;
      succeeds(convolution.run(handle.raw));
      require(errno == EDOM, "errno changed");
    }
    return true;
  }
#ifndef LEGACY_ONLY
  if (name == "plans" || name == "shared") {
    static const Descriptor shared_plan = make_plan(100);
    const Handle handle;
    for (int i = 0; i < count; ++i) {
      succeeds(cudnnSetStream(handle.raw, nullptr));
      succeeds(name == "plans" ? execute(handle.raw, make_plan(1 + i % 7))
                               : execute(handle.raw, shared_plan));
    }
    return true;
  }
#endif
  return false;
}

void act(const std::string& action) {
  const std::string name = action.substr(0, action.find('='));
  const std::string value = action.substr(std::min(name.size() + 1, action.size()));
  if (convolve(name, static_cast<int>(std::strtol(value.c_str(), nullptr, 10)))) return;
  if (name == "until_killed") {
    call_until_killed(value);
  } else if (name == "model") {
    cudnntrace_model(value.c_str());
  } else if (name == "step") {
    cudnntrace_step();
  } else if (name == "kill" || name == "crash") {
    raise(name == "kill" ? SIGKILL : SIGSEGV);
  } else if (name == "_exit") {
    _exit(0);
  } else if (name == "exec") {
    execl("/proc/self/exe", "client", value.c_str(), nullptr);
  } else if (name == "at_exit") {
    std::atexit([] { act("calls=1"); });
  } else if (name == "chdir") {
    require(chdir(value.c_str()) == 0, "chdir failed");
  } else if (name == "shell") {
    // NOLINTNEXTLINE(bugprone-command-processor)
    require(std::system(value.c_str()) == 0, "the command failed");
  } else if (name == "reuse_descriptors") {
    for (int file = 3; file < 64; ++file) close(file);
    for (int file = 3; file < 64; ++file) open(value.c_str(), O_RDWR | O_CREAT, 0666);
  } else if (name == "memory") {
    print_peak_memory();
  } else {
    require(false, action.c_str());
  }
}

void repeat(const std::string& how, int count, const std::string& action) {
  std::vector<std::thread> threads;
  for (int i = 0; i < count; ++i) {
    if (how == "threads") threads.emplace_back(act, action);
    if (how == "waves") std::thread(act, action).join();
    if (how == "fork" && fork() == 0) {
      act(action);
      std::exit(0);
    }
  }
  if (how == "busy_fork") {
    for (int i = 0; i < 4; ++i) threads.emplace_back(act, "plans=500");
    repeat("fork", count, action);
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace shim_test

extern "C" int run_client(int count, char** words) {
  for (int i = 1; i < count; ++i) {
    const std::string word = words[i];
    const std::string name = word.substr(0, word.find('='));
    if (name == "threads" || name == "waves" || name.ends_with("fork")) {
      shim_test::repeat(name, std::stoi(word.substr(name.size() + 1)), words[++i]);
    } else {
      shim_test::act(word);
    }
  }
  for (int status = 0; wait(&status) > 0;) shim_test::require(status == 0, "a child failed");
  return 0;
}

int main(int count, char** words) { return run_client(count, words); }

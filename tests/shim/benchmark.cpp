// What a call to real cuDNN costs. tests/shim/benchmark runs this with and without cuDNN's log.
//
//   shim_benchmark DEVICE_JSON graph|legacy|legacy+setters THREADS ROUNDS CALLS
//
// The handle is null, so cuDNN logs each call and then refuses it, and no GPU is needed. Rounds
// alternate between the linked functions, which a preload hooks, and cuDNN's own. It prints the
// mean CPU nanoseconds a call of the second, and of the difference.
#include <dlfcn.h>

#include <cstdio>
#include <ctime>
#include <deque>
#include <memory>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "tests/shim/convolutions.h"

namespace shim_test {
namespace {

constexpr int kProblems = 68;

// dlvsym is not hooked.
#define UNHOOKED(name)                 \
  reinterpret_cast<decltype(&(name))>( \
      dlvsym(dlopen("libcudnn.so.9", RTLD_LAZY), #name, "libcudnn.so.9"))

double cpu_ns_per_call(int calls, const auto& call) {
  timespec start{}, end{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  for (int i = 0; i < calls; ++i) call(i % kProblems);
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
  return static_cast<double>((end.tv_sec - start.tv_sec) * 1'000'000'000 + end.tv_nsec -
                             start.tv_nsec) /
         calls;
}

// Not the median, which would leave out the rounds in which the trace grows.
double mean(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

void compare(int threads, int rounds, int calls, const auto& own, const auto& linked) {
  std::vector<double> base(threads * rounds), added(base);
  std::vector<std::thread> running;
  for (int thread = 0; thread < threads; ++thread) {
    running.emplace_back([&, thread] {
      cpu_ns_per_call(kProblems, linked);
      for (int round = thread * rounds; round < (thread + 1) * rounds; ++round) {
        base[round] = cpu_ns_per_call(calls, own);
        added[round] = cpu_ns_per_call(calls, linked) - base[round];
      }
    });
  }
  for (std::thread& thread : running) thread.join();
  std::printf("%.1f %.1f\n", mean(base), mean(added));
}

int run_graph_calls(const std::string& json, int threads, int rounds, int calls) {
  const Descriptor device(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR,
                          {{CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                            json.c_str(), std::ssize(json) + 1}});
  std::vector<std::unique_ptr<Descriptor>> plans;
  for (int batch = 1; batch <= kProblems; ++batch) {
    if (plans.emplace_back(new Descriptor(make_plan(batch, &device)))->status) return 1;
  }
  const BackendFunctions own{UNHOOKED(cudnnBackendCreateDescriptor),
                             UNHOOKED(cudnnBackendSetAttribute), UNHOOKED(cudnnBackendFinalize),
                             UNHOOKED(cudnnBackendExecute),
                             UNHOOKED(cudnnBackendDestroyDescriptor)};
  compare(
      threads, rounds, calls, [&](int problem) { execute(nullptr, *plans[problem], own); },
      [&](int problem) { execute(nullptr, *plans[problem]); });
  return 0;
}

int run_legacy_calls(bool sets_anew, int threads, int rounds, int calls) {
  const LegacyFunctions own{
      UNHOOKED(cudnnSetTensorNdDescriptor), UNHOOKED(cudnnSetFilterNdDescriptor),
      UNHOOKED(cudnnSetConvolutionNdDescriptor), UNHOOKED(cudnnConvolutionForward)};
  const auto call = [sets_anew](int problem, const LegacyFunctions& cudnn) {
    thread_local std::deque<LegacyConvolution> problems;
    while (problems.size() < kProblems) problems.emplace_back(problems.size() + 1);
    if (sets_anew) problems[0].describe(problem + 1, cudnn);
    problems[sets_anew ? 0 : problem].run(nullptr, cudnn);
  };
  compare(
      threads, rounds, calls, [&](int problem) { call(problem, own); },
      [&](int problem) { call(problem, {}); });
  return 0;
}

}  // namespace
}  // namespace shim_test

int main(int count, char** words) {
  if (count != 6) return 2;
  const int threads = std::stoi(words[3]), rounds = std::stoi(words[4]),
            calls = std::stoi(words[5]);
  return std::string(words[2]) == "graph"
             ? shim_test::run_graph_calls(words[1], threads, rounds, calls)
             : shim_test::run_legacy_calls(std::string(words[2]) != "legacy", threads, rounds,
                                           calls);
}

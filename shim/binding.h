// Finds the cuDNN that a caller would have reached without the shim. A process can hold several,
// such as two wheels' own copies, and each caller must keep its own. None is ever loaded.
#pragma once

#include "shim/real_cudnn.h"

namespace cudnntrace::shim {

// Code whose cuDNN is known.
struct Client {
  uintptr_t begin, end;
  const Cudnn* cudnn;

  bool holds(const void* code) const {
    return reinterpret_cast<uintptr_t>(code) - begin < end - begin;
  }
};
inline constinit thread_local Client last_client{};

const Cudnn& find_cudnn_for_call(const void* caller);

// For a call from the code at `caller`. With no cuDNN in the process, all functions are null.
[[gnu::always_inline]] inline const Cudnn& cudnn_for_call(const void* caller) {
  return last_client.holds(caller) ? *last_client.cudnn : find_cudnn_for_call(caller);
}

// For dlsym with a library's handle.
const Cudnn& cudnn_in_library(void* handle);
// For dlsym with RTLD_DEFAULT from the code at `caller`, or with the program's handle from null.
const Cudnn& cudnn_in_scope_of(const void* caller);

// The observed one with that number, which must exist and be below kMaxCudnns.
constexpr size_t kMaxCudnns = 4;
const Cudnn& numbered_cudnn(size_t number);

}  // namespace cudnntrace::shim

// Finds the cuDNN that a caller would have reached without the shim. A process can hold several,
// such as two wheels' own copies, and each caller must keep its own. None is ever loaded.
#pragma once

#include "shim/real_cudnn.h"

namespace cudnntrace::shim {

// For a call from the code at `caller`. With no cuDNN in the process, all functions are null.
const Cudnn& cudnn_for_call(const void* caller);

// For dlsym with a library's handle.
const Cudnn& cudnn_in_library(void* handle);
// For dlsym with RTLD_DEFAULT from the code at `caller`, or with the program's handle from null.
const Cudnn& cudnn_in_scope_of(const void* caller);

// The observed one with that number, which must exist and be below kMaxCudnns.
constexpr size_t kMaxCudnns = 4;
const Cudnn& numbered_cudnn(size_t number);

}  // namespace cudnntrace::shim

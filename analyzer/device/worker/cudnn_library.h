// The one cuDNN that a worker process loads.
#pragma once

#include <cudnn.h>

#include <string>

#include "analyzer/device/worker/failure.h"

// The loaded library's function of that name, with the header's type.
#define CUDNN_API(name)                                                                    \
  ([] {                                                                                    \
    static const auto function = reinterpret_cast<decltype(&(name))>(cudnn_symbol(#name)); \
    return function;                                                                       \
  }())

namespace cudnntrace::device {

// Returns its version. Throws Failure.
int64_t load_cudnn(const std::string& path);
// Takes the sub-libraries from beside it, where cuDNN itself would prefer the loader's path and
// so could mix two versions.
void load_sub_libraries(const std::string& path);

// Throws Failure.
void* cudnn_symbol(const char* name);

// Goes by the status's name, since its number differs between versions. A status that means
// nothing more specific becomes `otherwise`.
Outcome outcome_of(cudnnStatus_t status, Status otherwise);

// So that an earlier failure's explanation is not given for a later one.
void forget_last_error();

// Throws Failure unless the call that gave `status` succeeded, adding cuDNN's explanation.
void require(cudnnStatus_t status, const char* doing, Status otherwise = Status::kUnsupported);

}  // namespace cudnntrace::device

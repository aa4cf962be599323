// How a call to the libcudnn.so.9 stand-in reaches a double or the real sub-libraries.
#pragma once

#include <cudnn.h>

#include <cstdlib>
#include <string_view>
#include <vector>

#include "tests/nullgpu/core/problem.h"

namespace nullgpu {

// The named function in the real cuDNN sub-libraries, or null.
void* find_real_cudnn(const char* name);

struct Double {
  std::string_view name;
  void* function;
};

std::vector<Double> handle_doubles();
std::vector<Double> backend_doubles();
std::vector<Double> legacy_doubles();

Type type_of(cudnnDataType_t type);

}  // namespace nullgpu

// The cast makes the compiler check the double against cuDNN's declaration.
#define DOUBLE(name, ...) \
  nullgpu::Double { #name, reinterpret_cast<void*>(static_cast<decltype(&(name))>(__VA_ARGS__)) }

#define REAL(name)                                                                                 \
  ([] {                                                                                            \
    static const auto real = reinterpret_cast<decltype(&(name))>(nullgpu::find_real_cudnn(#name)); \
    return real;                                                                                   \
  }())

// Where cuDNN's own log is on, shows it a doubled call: real cuDNN logs a call that has no handle,
// and then refuses it.
#define LOG_CALL(name, ...)                                                    \
  do {                                                                         \
    static const bool is_logged = std::getenv("CUDNN_LOGDEST_DBG") != nullptr; \
    if (is_logged) REAL(name)(nullptr, __VA_ARGS__);                           \
  } while (false)

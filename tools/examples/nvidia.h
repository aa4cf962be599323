// cuDNN and the CUDA driver, loaded at run time so that the example builds without them.
#pragma once

#include <cuda.h>
#include <cudnn.h>

#include <cstddef>

namespace example {

// These throw std::runtime_error.
void* find_function(const char* name);
void check(int status, const char* name);

// Device memory that holds small numbers, in any floating-point type.
class Buffer {
 public:
  explicit Buffer(size_t bytes);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  void* data() const { return reinterpret_cast<void*>(address_); }

 private:
  CUdeviceptr address_ = 0;
};

// Times work on the default stream.
class Stopwatch {
 public:
  Stopwatch();
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch();

  float elapsed_ms();

 private:
  CUevent start_ = nullptr;
  CUevent end_ = nullptr;
};

}  // namespace example

// Two steps, so that cuda.h's macros give the versioned name.
#define EXAMPLE_QUOTE(name) #name
#define NVIDIA(name)                                                                      \
  ([] {                                                                                   \
    static const auto function =                                                          \
        reinterpret_cast<decltype(&(name))>(example::find_function(EXAMPLE_QUOTE(name))); \
    return function;                                                                      \
  }())
#define CHECKED(name, ...) example::check(NVIDIA(name)(__VA_ARGS__), #name)

#include "tools/examples/nvidia.h"

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace example {

void* find_function(const char* name) {
  const bool is_cudnn = std::string_view(name).starts_with("cudnn");
  // Looked up in the global scope, as a linked program's functions are.
  if (!dlopen(is_cudnn ? "libcudnn.so.9" : "libcuda.so.1", RTLD_LAZY | RTLD_GLOBAL)) {
    throw std::runtime_error(dlerror());
  }
  if (void* function = dlsym(RTLD_DEFAULT, name)) return function;
  // Drivers before CUDA 12.8 have only the first version.
  if (std::string_view(name) == "cuEventElapsedTime_v2") return find_function("cuEventElapsedTime");
  throw std::runtime_error(std::string("cannot find ") + name);
}

void check(int status, const char* name) {
  if (status != 0)
    throw std::runtime_error(name + (" failed with status " + std::to_string(status)));
}

Buffer::Buffer(size_t bytes) {
  if (bytes == 0) return;
  CHECKED(cuMemAlloc, &address_, bytes);
  CHECKED(cuMemsetD8, address_, 0x2c, bytes);
}

Buffer::~Buffer() {
  if (address_) NVIDIA(cuMemFree)(address_);
}

Stopwatch::Stopwatch() {
  CHECKED(cuEventCreate, &start_, CU_EVENT_DEFAULT);
  CHECKED(cuEventCreate, &end_, CU_EVENT_DEFAULT);
  CHECKED(cuEventRecord, start_, nullptr);
}

Stopwatch::~Stopwatch() {
  NVIDIA(cuEventDestroy)(start_);
  NVIDIA(cuEventDestroy)(end_);
}

float Stopwatch::elapsed_ms() {
  float milliseconds = 0;
  CHECKED(cuEventRecord, end_, nullptr);
  CHECKED(cuEventSynchronize, end_);
  CHECKED(cuEventElapsedTime, &milliseconds, start_, end_);
  return milliseconds;
}

}  // namespace example

// What the linked clients of the tiny cuDNN share.
#pragma once

#include <cudnn.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace shim_test {

inline void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "client: %s\n", what);
  std::_Exit(1);
}

inline void succeeds(cudnnStatus_t status) {
  require(status == CUDNN_STATUS_SUCCESS, "cuDNN failed");
}

struct Handle {
  Handle() { succeeds(cudnnCreate(&raw)); }
  ~Handle() { cudnnDestroy(raw); }
  cudnnHandle_t raw = nullptr;
};

inline void print_peak_memory() {
  std::FILE* status = std::fopen("/proc/self/status", "r");
  for (char line[256]; std::fgets(line, sizeof line, status);) {
    if (std::string(line).starts_with("VmHWM")) std::fputs(line, stdout);
  }
  std::fclose(status);
}

}  // namespace shim_test

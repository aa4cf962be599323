// The GPUs that the program uses, as cuDNN and the driver describe them.
#pragma once

#include <cstdint>
#include <string>

#include "shim/real_cudnn.h"

namespace cudnntrace::shim {

// One GPU under one cuDNN. Lives as long as the process, so its address stands for it.
struct Device {
  const Cudnn* cudnn;
  int32_t number;
  std::string name;         // Empty if it is not known.
  std::string environment;  // An encoded trace::Environment.
};

// That of this thread's CUDA context. Where the driver does not tell, it is number 0, which is
// described only if cuDNN has shown by making a handle that there is a GPU.
const Device& current_device(const Cudnn& cudnn, bool has_handle);

// That of a finalized DEVICEPROP descriptor of the program's.
const Device& described_device(const Cudnn& cudnn, cudnnBackendDescriptor_t description);

// Leaves errno as it was.
bool is_capturing(cudaStream_t stream) noexcept;

// Of a call on that stream that has just returned.
inline bool was_captured(cudaStream_t stream, cudnnStatus_t status) {
  if (!stream) [[likely]] {
    return false;
  }
  return status == CUDNN_STATUS_SUCCESS && is_capturing(stream);
}

}  // namespace cudnntrace::shim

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

// That of this thread's CUDA context. With none it is number 0, and has no name.
const Device& current_device(const Cudnn& cudnn);

// That of a finalized DEVICEPROP descriptor of the program's.
const Device& described_device(const Cudnn& cudnn, cudnnBackendDescriptor_t description);

bool is_capturing(cudaStream_t stream);

}  // namespace cudnntrace::shim

#pragma once

#include <cuda.h>

namespace nullgpu {

constexpr int kCudaVersion = 13000;

// The runtime's attributes have the same numbers. One that is not modelled is 0.
int device_attribute(CUdevice_attribute attribute, int ordinal);

CUuuid device_uuid(int ordinal);

}  // namespace nullgpu

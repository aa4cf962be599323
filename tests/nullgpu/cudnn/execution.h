// Runs a choice on a problem, for both of cuDNN's APIs.
#pragma once

#include <cudnn.h>

#include "tests/nullgpu/core/costs.h"
#include "tests/nullgpu/core/gpu.h"

struct cudnnContext {
  int device = 0;
  cudaStream_t stream = nullptr;
};

namespace nullgpu {

enum class Computation { kConvolution, kBiasActivation, kBiasGradient, kGraph };

struct Operand {
  Tensor tensor;
  bool is_output = false;
  int64_t id = 0;  // in the graph API
};

// What stays the same from call to call.
struct Kernel {
  Computation computation = Computation::kConvolution;
  Problem problem;
  // A convolution's inputs in the order x, w, y; then z and the bias where there are any.
  std::vector<Operand> operands;
  double alpha = 1;
  double beta = 0;  // scales the old output, or z
  bool relu = false;
  size_t workspace_bytes = 0;

  std::string spec, choice;
  Behaviour behaviour;

  void choose(const Choice& chosen);
};

// The operands of a plain convolution, given in the order x, w, y, with the output moved last.
std::vector<Operand> convolution_operands(const std::string& op, std::vector<Operand> operands);

struct Call {
  const char* function;
  std::shared_ptr<const Kernel> kernel;
  std::vector<Address> buffers;  // one an operand
  Address workspace = 0;
};

// Checks the call and queues it: on the handle's stream, or in `graph` where one is given.
cudnnStatus_t execute(cudnnHandle_t handle, Call call, CUgraph graph = nullptr);

// Reports the misuse, and gives BAD_PARAM.
cudnnStatus_t refuse(const char* function, const std::string& reason);

}  // namespace nullgpu

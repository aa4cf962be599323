// The legacy convolution algorithms, with limits modelled on those that cuDNN documents.
#pragma once

#include <cudnn.h>

#include <optional>

#include "tests/nullgpu/core/problem.h"

namespace nullgpu {

struct Offer {
  int algorithm;
  cudnnMathType_t math;
  bool deterministic;
  std::optional<size_t> workspace_bytes;  // none where the problem is not supported
  Choice choice;
};

int algorithm_count(const std::string& op);
// How many more entries a search can give: some algorithms appear again, with tensor cores.
constexpr int kTensorCoreAlgorithms = 2;

Offer offer(const Problem& problem, int algorithm, cudnnMathType_t math);

// In the heuristic's order, unsupported ones last.
std::vector<Offer> offers(const Problem& problem, cudnnMathType_t allowed_math);

}  // namespace nullgpu

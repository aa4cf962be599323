// What the null GPU is asked to compute, and how. It shares no code with the product, whose oracle
// it is.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace nullgpu {

using Dims = std::vector<int64_t>;
using Address = uint64_t;

enum class Type { kF32, kF64, kF16, kBf16, kInt8, kInt32, kInt64, kOtherByte };

int64_t size_of(Type type);
const char* name_of(Type type);

struct Tensor {
  Type type = Type::kF32;
  Dims dims;
  Dims strides;
  int64_t alignment = 1;

  int64_t elements() const;
  // From the first element to the end of the last, gaps included.
  int64_t bytes() const;
};

Tensor packed_tensor(Type type, const Dims& dims, bool channels_last);

struct Problem {
  std::string op;  // fwd, dgrad, wgrad, bias_grad or graph
  Tensor x, w, y;  // of the first convolution; empty in a graph that has none
  Dims pad, stride, dilation;
  bool flip_filter = false;
  std::string graph_summary;  // tells graphs apart, whatever their tensors' ids

  std::string layout() const;
  Dims expected_y_dims() const;
  double flops() const;
  // In the notation of the product's reports, with the seven usual keys and no other.
  std::string spec() const;
};

struct Choice {
  int engine = -1;
  std::map<int, int64_t> knobs;
  std::string algorithm;  // empty for an engine
  std::string math = "default";

  // Such as eng62{k2=5}, GEMM or ALGO_1{math=tensor_op}.
  std::string text() const;
};

// These throw std::invalid_argument.
Dims parse_dims(const std::string& text);
Problem parse_problem(const std::string& spec);
Choice parse_choice(const std::string& text);

}  // namespace nullgpu

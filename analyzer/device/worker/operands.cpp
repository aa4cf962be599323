#include "analyzer/device/worker/operands.h"

#include <cudnn.h>

#include <algorithm>
#include <map>

#include "analyzer/device/worker/failure.h"
#include "proto/graph_problem.h"

namespace cudnntrace::device {
namespace {

// Attribute names by number, so that the roles do not depend on the headers of the build.
constexpr int32_t kWritten[] = {
    705,  710,  715,                                 // convolutions
    753,  756,  1522, 1611,                          // pointwise, matmul, reduction
    773,  774,  788,  789,  790,  791,  792,  793,   // gen_stats, bn_finalize
    1626, 1627, 1628, 1629, 1630,                    // bn_bwd_weights
    1711, 1712, 1720, 1803, 1951, 2201, 2251, 2271,  // resample, concat, other rearrangements
    2011, 2012, 2013, 2107, 2108, 2109,              // normalization
    2310, 2501, 2502, 2602, 2905,                    // rng, block scales, grouped matmul
    2803, 2804, 2859, 2860, 2861};                   // attention
constexpr int32_t kVariances[] = {783, 787, 1622, 2004, 2010, 2103};
// Integers of any value will do for a seed, its offset and a count of elements.
constexpr int32_t kHarmlessIntegers[] = {794, 2311, 2313};
// Pooling's indices and attention's block mask, which are not wide integers.
constexpr int32_t kSteering[] = {1722, 2806};
// A signal's flag and other GPUs' statistics.
constexpr int32_t kSharedBetweenGpus[] = {1901, 2014, 2110};

constexpr int32_t kUint32 = 19;

[[noreturn]] void refuse(const std::string& reason) {
  throw Failure(Status::kNotReplayable, reason);
}

bool is_written(const Descriptor& operation, int32_t name) {
  if (name == CUDNN_ATTR_OPERATION_POINTWISE_YDESC) {
    return !operation.find(CUDNN_ATTR_OPERATION_POINTWISE_DXDESC);
  }
  if (name == CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC ||
      name == CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC) {
    return operation.integer(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, 0) == CUDNN_NORM_FWD_TRAINING;
  }
  return std::ranges::count(kWritten, name) > 0;
}

bool is_wide_integer(DataType type) {
  return type == DataType::kInt32 || type == DataType::kInt64 ||
         static_cast<int32_t>(type) == kUint32;
}

void note_use(const Descriptor& user, int32_t name, bool integers_are_data, Operand& operand) {
  if (std::ranges::count(kSharedBetweenGpus, name)) refuse("it waits for other GPUs");
  if (is_written(user, name)) {
    operand.output = true;
    return;
  }
  operand.positive |= std::ranges::count(kVariances, name) > 0;
  const bool is_index = is_wide_integer(operand.tensor.type) && !integers_are_data &&
                        !std::ranges::count(kHarmlessIntegers, name);
  if (is_index || std::ranges::count(kSteering, name)) {
    refuse("it reads indices, offsets, lengths or a mask, which random data cannot stand in for");
  }
}

std::vector<Operand> graph_operands(const std::vector<Descriptor>& descriptors) {
  // In an integer convolution they are a bias.
  const bool integers_are_data = std::ranges::count(
      descriptors, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, &Descriptor::type);
  std::map<int64_t, Operand> by_id;
  for (const Descriptor& user : descriptors) {
    for (const Attribute& attribute : user.attributes) {
      if (attribute.type != CUDNN_TYPE_BACKEND_DESCRIPTOR) continue;
      for (const int64_t index : attribute.integers) {
        if (static_cast<size_t>(index) >= descriptors.size()) {
          refuse("its graph was not recorded whole");
        }
        const Descriptor& used = descriptors[index];
        if (used.type != CUDNN_BACKEND_TENSOR_DESCRIPTOR ||
            used.integer(CUDNN_ATTR_TENSOR_IS_VIRTUAL, 0)) {
          continue;
        }
        const int64_t id = used.integer(CUDNN_ATTR_TENSOR_UNIQUE_ID, 0);
        const Tensor tensor = tensor_of(used);
        Operand& operand = by_id.try_emplace(id, Operand{id, tensor}).first->second;
        // Attention describes one buffer twice, once transposed.
        if (span_bytes(tensor) > span_bytes(operand.tensor)) operand.tensor = tensor;
        operand.by_value = used.integer(CUDNN_ATTR_TENSOR_IS_BY_VALUE, 0) != 0;
        note_use(user, attribute.name, integers_are_data, operand);
      }
    }
  }
  std::vector<Operand> operands;
  for (const auto& [id, operand] : by_id) operands.push_back(operand);
  return operands;
}

std::vector<Operand> convolution_operands(const Problem& problem) {
  std::vector<Operand> operands = {{kX, problem.x, problem.op == Op::kBackwardData},
                                   {kW, problem.w, problem.op == Op::kBackwardFilter},
                                   {kY, problem.y, problem.op == Op::kForward}};
  if (!problem.epilogue) return operands;
  if (problem.api != Api::kLegacy || problem.op != Op::kForward) {
    refuse("only the legacy API's forward convolution takes a bias and an activation");
  }
  Tensor bias{.dims = Dims(problem.y.dims.size(), 1), .type = problem.epilogue->bias_type};
  bias.dims[1] = problem.y.dims[1];
  bias.strides = packed_strides(bias.dims, layout_of(problem));
  operands.push_back({kAddend, problem.y});
  operands.push_back({kBias, bias});
  return operands;
}

std::vector<Operand> unchecked_operands(const Problem& problem) {
  if (problem.op != Op::kGraph) return convolution_operands(problem);
  if (is_bias_gradient(problem) && problem.x.dims.size() > 2 &&
      problem.x.dims.size() == problem.y.dims.size()) {
    return {{kX, problem.x}, {kY, problem.y, true}};
  }
  if (problem.api == Api::kGraph) {
    const Graph& graph = *problem.graph;
    if (!graph.descriptors.empty()) return graph_operands(graph.descriptors);
    if (!graph.plan_json.empty()) return graph_operands(sketch_of_plan(graph.plan_json));
  }
  refuse("a spec or a log only names a graph; trace the program to replay it");
}

Descriptor tensor_descriptor(int64_t id, const Tensor& tensor) {
  Descriptor descriptor{
      CUDNN_BACKEND_TENSOR_DESCRIPTOR,
      {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, {static_cast<int64_t>(tensor.type)}},
       {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, tensor.dims},
       {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, tensor.strides},
       {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, {id}},
       {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, {tensor.alignment}}}};
  std::vector<Attribute>& all = descriptor.attributes;
  if (tensor.vector_count > 1) {
    all.push_back({CUDNN_ATTR_TENSOR_VECTOR_COUNT, CUDNN_TYPE_INT64, {tensor.vector_count}});
    all.push_back({CUDNN_ATTR_TENSOR_VECTORIZED_DIMENSION, CUDNN_TYPE_INT64, {tensor.vector_dim}});
  }
  if (tensor.reordering != 0) {
    all.push_back({CUDNN_ATTR_TENSOR_REORDERING_MODE,
                   CUDNN_TYPE_TENSOR_REORDERING_MODE,
                   {tensor.reordering}});
  }
  return descriptor;
}

}  // namespace

bool is_vector_type(DataType type) {
  return type == DataType::kInt8x4 || type == DataType::kUint8x4 || type == DataType::kInt8x32;
}

std::vector<Descriptor> convolution_descriptors(const Problem& problem) {
  const auto compute_type = static_cast<int64_t>(problem.compute_type);
  const int64_t mode = problem.flips_filter ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION;
  const Descriptor convolution{
      CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
      {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, {compute_type}},
       {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, {mode}},
       {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, {std::ssize(problem.pad)}},
       {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, problem.pad},
       {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, problem.post_pad},
       {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, problem.dilation},
       {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, problem.stride}}};
  const ConvolutionOperation& names = convolution_operation(problem.op);
  const int32_t scalar =
      problem.compute_type == DataType::kDouble ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
  const auto reference = [](int32_t name, int64_t index) {
    return Attribute{name, CUDNN_TYPE_BACKEND_DESCRIPTOR, {index}};
  };
  return {tensor_descriptor(kX, problem.x),
          tensor_descriptor(kW, problem.w),
          tensor_descriptor(kY, problem.y),
          convolution,
          {names.descriptor_type,
           {reference(names.x, 0),
            reference(names.w, 1),
            reference(names.y, 2),
            reference(names.convolution, 3),
            {names.alpha, scalar, {}, {problem.alpha}},
            {names.beta, scalar, {}, {problem.beta}}}},
          {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, {reference(CUDNN_ATTR_OPERATIONGRAPH_OPS, 4)}}};
}

std::vector<Operand> operands_of(const Problem& problem) {
  if (const auto fault = fault_of(problem)) refuse(*fault);
  std::vector<Operand> operands = unchecked_operands(problem);
  for (Operand& operand : operands) {
    Tensor& tensor = operand.tensor;
    // Such a tensor is always packed, and its strides count vectors.
    if (is_vector_type(tensor.type)) tensor.strides = packed_strides(tensor.dims, Layout::kNchw);
    if (bits_of(tensor.type) == 0)
      refuse("its data type " + to_string(tensor.type) + " is unknown");
    if (tensor.dims.empty() || tensor.dims.size() != tensor.strides.size() ||
        std::ranges::min(tensor.dims) < 1 || std::ranges::min(tensor.strides) < 0 ||
        tensor.vector_count < 1) {
      refuse("one of its tensors is empty or has no valid shape");
    }
  }
  return operands;
}

}  // namespace cudnntrace::device

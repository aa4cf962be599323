#include "analyzer/input/cudnn_names.h"

#include <cudnn.h>

#include <algorithm>

#include "proto/graph_problem.h"
#include "proto/operation_names.h"
#include "proto/text.h"

namespace cudnntrace {
namespace {

struct Named {
  std::string_view name;
  int32_t number;
};

#define OPERATION(name) {#name, CUDNN_BACKEND_OPERATION_##name##_DESCRIPTOR}
// Those whose short names are not cuDNN's own in lower case.
constexpr Named kOperations[] = {OPERATION(CONVOLUTION_FORWARD),
                                 OPERATION(CONVOLUTION_BACKWARD_DATA),
                                 OPERATION(CONVOLUTION_BACKWARD_FILTER),
                                 OPERATION(BN_FINALIZE_STATISTICS),
                                 OPERATION(NORM_FORWARD),
                                 OPERATION(NORM_BACKWARD)};
#undef OPERATION

std::string_view bare(std::string_view name) {
  for (const std::string_view prefix : {"CUDNN_BACKEND_OPERATION_", "CUDNN_POINTWISE_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  constexpr std::string_view kSuffix = "_DESCRIPTOR";
  if (name.ends_with(kSuffix)) name.remove_suffix(kSuffix.size());
  return name;
}

std::optional<int32_t> descriptor_type_named(std::string_view name) {
  for (const Named& operation : kOperations) {
    if (operation.name == bare(name)) return operation.number;
  }
  return std::nullopt;
}

}  // namespace

std::optional<DataType> data_type_named(std::string_view name) {
  // In the order of their values.
  constexpr std::string_view kTypes[] = {
      "FLOAT",    "DOUBLE",   "HALF",     "INT8",     "INT32",
      "INT8x4",   "UINT8",    "UINT8x4",  "INT8x32",  "BFLOAT16",
      "INT64",    "BOOLEAN",  "FP8_E4M3", "FP8_E5M2", "FAST_FLOAT_FOR_FP8",
      "FP8_E8M0", "FP4_E2M1", "INT4",     "UINT4",    "UINT32"};
  constexpr std::string_view kPrefix = "CUDNN_DATA_";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  const auto* found = std::find(std::begin(kTypes), std::end(kTypes), name.substr(kPrefix.size()));
  if (found == std::end(kTypes)) return std::nullopt;
  return static_cast<DataType>(found - std::begin(kTypes));
}

int64_t reordering_named(std::string_view name) {
  if (name.ends_with("INT8x32")) return CUDNN_TENSOR_REORDERING_INT8x32;
  return name.ends_with("F16x16") ? CUDNN_TENSOR_REORDERING_F16x16 : CUDNN_TENSOR_REORDERING_NONE;
}

Op direction_named(std::string_view descriptor_type) {
  const std::optional<int32_t> type = descriptor_type_named(descriptor_type);
  for (const Op op : {Op::kForward, Op::kBackwardData, Op::kBackwardFilter}) {
    if (convolution_operation(op).descriptor_type == type) return op;
  }
  return Op::kGraph;
}

std::string operation_named(std::string_view name) {
  if (const auto type = descriptor_type_named(name)) return operation_name(*type);
  // The name goes into a spec, so it has to be one word.
  std::string word = lower_case(bare(name).substr(0, 64));
  std::erase_if(word,
                [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '_'; });
  return word.empty() ? "unknown" : word;
}

}  // namespace cudnntrace

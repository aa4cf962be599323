// Reads the tensors out of a serialized plan, since cuDNN gives back no graph's operations.
#include <cudnn.h>

#include <map>
#include <nlohmann/json.hpp>

#include "analyzer/device/worker/failure.h"
#include "analyzer/device/worker/operands.h"
#include "proto/text.h"

namespace cudnntrace::device {
namespace {

using nlohmann::json;

// An attribute that gives a tensor the role that it has under this key of a node.
int32_t role_of(const json& node, const std::string& key) {
  for (const char* written : {"Y", "dX", "dW", "DX", "DScale", "DBias", "matC", "O", "oDesc",
                              "dQDesc", "dKDesc", "dVDesc", "output"}) {
    // A backward operation reads the forward one's Y.
    if (key == written && !(key == "Y" && node.contains("dX"))) {
      return CUDNN_ATTR_OPERATION_MATMUL_CDESC;
    }
  }
  if (key == "seedTensor" || key == "offset" || key == "accumCntValTensor") {
    return CUDNN_ATTR_OPERATION_RNG_SEED;
  }
  if (key == "blockMask" || (key == "Idx" && node.contains("dX"))) {
    return CUDNN_ATTR_OPERATION_RESAMPLE_BWD_IDXDESC;
  }
  if (key == "InvVariance" || key == "InRunningVar") {
    return CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC;
  }
  if (key == "peerStats" || node.at("operation") == "CUDNN_BACKEND_OPERATION_SIGNAL_DESCRIPTOR") {
    return CUDNN_ATTR_OPERATION_SIGNAL_FLAGDESC;
  }
  return CUDNN_ATTR_OPERATION_MATMUL_ADESC;
}

Descriptor tensor_descriptor(const json& tensor) {
  const std::string type_name = tensor.at("dataType");
  const auto type = from_name<DataType>(lower_case(type_name).substr(sizeof "cudnn_data"));
  const auto id = to_number<int64_t>(tensor.at("name").get<std::string>());
  if (!type || !id || tensor.value("isRagged", false)) {
    throw Failure(Status::kNotReplayable, "its plan has a ragged tensor, or one of unknown type");
  }
  const std::pair<int32_t, Dims> values[] = {
      {CUDNN_ATTR_TENSOR_UNIQUE_ID, {*id}},
      {CUDNN_ATTR_TENSOR_DATA_TYPE, {static_cast<int64_t>(*type)}},
      {CUDNN_ATTR_TENSOR_DIMENSIONS, tensor.at("dim").get<Dims>()},
      {CUDNN_ATTR_TENSOR_STRIDES, tensor.at("stride").get<Dims>()},
      {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {tensor.value("ptrAlignment", kUsualAlignment)}},
      {CUDNN_ATTR_TENSOR_VECTOR_COUNT, {tensor.value("vectCount", int64_t{1})}},
      {CUDNN_ATTR_TENSOR_IS_VIRTUAL, {tensor.value("isVirtual", false)}},
      {CUDNN_ATTR_TENSOR_IS_BY_VALUE, {tensor.value("isByValue", false)}}};
  Descriptor descriptor{CUDNN_BACKEND_TENSOR_DESCRIPTOR};
  for (const auto& [name, value] : values) {
    descriptor.attributes.push_back({name, CUDNN_TYPE_INT64, value});
  }
  return descriptor;
}

}  // namespace

std::vector<Descriptor> sketch_of_plan(const std::string& plan_json) try {
  const json plan = json::parse(plan_json);
  const json& graph = plan.at("operationGraph");
  std::vector<Descriptor> descriptors;
  std::map<std::string, int64_t> index_of;
  for (const json& tensor : graph.at("tensors")) {
    index_of[tensor.at("name")] = std::ssize(descriptors);
    descriptors.push_back(tensor_descriptor(tensor));
  }
  for (const json& node : graph.at("nodes")) {
    const bool convolves =
        node.at("operation") == "CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR";
    Descriptor operation{convolves ? CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR
                                   : CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR};
    for (auto member = node.begin(); member != node.end(); ++member) {
      // Iterating over a single value gives that value.
      for (const json& name : *member) {
        const auto tensor = index_of.find(name.is_string() ? name.get<std::string>() : "");
        if (tensor == index_of.end()) continue;
        operation.attributes.push_back(
            {role_of(node, member.key()), CUDNN_TYPE_BACKEND_DESCRIPTOR, {tensor->second}});
      }
    }
    descriptors.push_back(operation);
  }
  return descriptors;
} catch (const Failure&) {
  throw;
} catch (const std::exception&) {
  throw Failure(Status::kNotReplayable, "its plan is not in a form that this release can read");
}

}  // namespace cudnntrace::device

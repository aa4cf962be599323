// One small forward convolution through each API, for the test client and the benchmark.
#pragma once

#include <cudnn.h>

#include <cstdint>
#include <initializer_list>

namespace shim_test {

struct LegacyFunctions {
  decltype(&cudnnSetTensorNdDescriptor) set_tensor = cudnnSetTensorNdDescriptor;
  decltype(&cudnnSetFilterNdDescriptor) set_filter = cudnnSetFilterNdDescriptor;
  decltype(&cudnnSetConvolutionNdDescriptor) set_convolution = cudnnSetConvolutionNdDescriptor;
  decltype(&cudnnConvolutionForward) forward = cudnnConvolutionForward;
};

// Problems differ in their batch size: fwd x=BATCHx8x16x16 w=8x8x1x1.
class LegacyConvolution {
 public:
  explicit LegacyConvolution(int batch) {
    cudnnCreateTensorDescriptor(&x);
    cudnnCreateTensorDescriptor(&y);
    cudnnCreateFilterDescriptor(&w);
    cudnnCreateConvolutionDescriptor(&convolution);
    describe(batch);
  }
  LegacyConvolution(const LegacyConvolution&) = delete;
  ~LegacyConvolution() {
    cudnnDestroyTensorDescriptor(x);
    cudnnDestroyTensorDescriptor(y);
    cudnnDestroyFilterDescriptor(w);
    cudnnDestroyConvolutionDescriptor(convolution);
  }

  void describe(int batch, const LegacyFunctions& cudnn = {}) const {
    const int dims[] = {batch, 8, 16, 16}, strides[] = {2048, 256, 16, 1};
    const int filter[] = {8, 8, 1, 1}, zeros[] = {0, 0}, ones[] = {1, 1};
    cudnn.set_tensor(x, CUDNN_DATA_FLOAT, 4, dims, strides);
    cudnn.set_tensor(y, CUDNN_DATA_FLOAT, 4, dims, strides);
    cudnn.set_filter(w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 4, filter);
    cudnn.set_convolution(convolution, 2, zeros, ones, ones, CUDNN_CROSS_CORRELATION,
                          CUDNN_DATA_FLOAT);
  }

  cudnnStatus_t run(cudnnHandle_t handle, const LegacyFunctions& cudnn = {},
                    size_t workspace_bytes = 0, const void* alpha = nullptr) const {
    const float one = 1, zero = 0;
    return cudnn.forward(handle, alpha ? alpha : &one, x, nullptr, w, nullptr, convolution,
                         CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, nullptr, workspace_bytes, &zero,
                         y, nullptr);
  }

 private:
  cudnnTensorDescriptor_t x{}, y{};
  cudnnFilterDescriptor_t w{};
  cudnnConvolutionDescriptor_t convolution{};
};

#ifndef LEGACY_ONLY

struct BackendFunctions {
  decltype(&cudnnBackendCreateDescriptor) create = cudnnBackendCreateDescriptor;
  decltype(&cudnnBackendSetAttribute) set = cudnnBackendSetAttribute;
  decltype(&cudnnBackendFinalize) finalize = cudnnBackendFinalize;
  decltype(&cudnnBackendExecute) execute = cudnnBackendExecute;
  decltype(&cudnnBackendDestroyDescriptor) destroy = cudnnBackendDestroyDescriptor;
};

// The values must outlive the descriptor's construction.
struct Setting {
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  const void* values;
  int64_t count = 1;
};

struct Descriptor {
  Descriptor(cudnnBackendDescriptorType_t type, std::initializer_list<Setting> settings) {
    cudnnBackendCreateDescriptor(type, &raw);
    for (const auto& [name, value_type, values, count] : settings) {
      if (values) cudnnBackendSetAttribute(raw, name, value_type, count, values);
    }
    status = cudnnBackendFinalize(raw);
  }
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() { cudnnBackendDestroyDescriptor(raw); }

  Setting as(cudnnBackendAttributeName_t name) const {
    return {name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &raw};
  }

  cudnnBackendDescriptor_t raw = nullptr;
  cudnnStatus_t status;
};

inline Descriptor tensor(int64_t id, int64_t outer, int64_t size) {
  const int64_t dims[] = {outer, 8, size, size}, alignment = 32;
  const int64_t strides[] = {8 * size * size, size * size, size, 1};
  const cudnnDataType_t type = CUDNN_DATA_FLOAT;
  return {CUDNN_BACKEND_TENSOR_DESCRIPTOR,
          {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &type},
           {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, dims, 4},
           {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides, 4},
           {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, &id},
           {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, &alignment}}};
}

// Real cuDNN needs a device description.
inline Setting on_device(const Descriptor* device, cudnnBackendAttributeName_t name) {
  return device ? device->as(name) : Setting{};
}

// Of engine 0.
inline Descriptor make_config(int64_t batch, const Descriptor* device = nullptr) {
  const int64_t zeros[] = {0, 0}, ones[] = {1, 1}, two = 2;
  const cudnnDataType_t type = CUDNN_DATA_FLOAT;
  const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  const Descriptor x = tensor(1, batch, 16), w = tensor(2, 8, 1), y = tensor(3, batch, 16);
  const Descriptor convolution(
      CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
      {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &type},
       {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &mode},
       {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, &two},
       {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, zeros, 2},
       {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, zeros, 2},
       {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, ones, 2},
       {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, ones, 2}});
  const Descriptor operation(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                             {x.as(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X),
                              w.as(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W),
                              y.as(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y),
                              convolution.as(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC)});
  const Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                         {operation.as(CUDNN_ATTR_OPERATIONGRAPH_OPS)});
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                          {graph.as(CUDNN_ATTR_ENGINE_OPERATION_GRAPH),
                           {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, zeros},
                           on_device(device, CUDNN_ATTR_ENGINE_DEVICEPROP)});
  return {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, {engine.as(CUDNN_ATTR_ENGINECFG_ENGINE)}};
}

inline Descriptor make_plan(int64_t batch, const Descriptor* device = nullptr) {
  const Descriptor config = make_config(batch, device);
  return {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
          {config.as(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG),
           on_device(device, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP)}};
}

// As PyTorch does it: with a variant pack of its own.
inline cudnnStatus_t execute(cudnnHandle_t handle, const Descriptor& plan,
                             const BackendFunctions& cudnn = {}) {
  alignas(256) static char buffer;
  const int64_t ids[] = {1, 2, 3};
  void* const pointers[] = {&buffer, &buffer, &buffer};
  cudnnBackendDescriptor_t pack = nullptr;
  cudnn.create(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack);
  cudnn.set(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, 3, pointers);
  cudnn.set(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, 3, ids);
  cudnn.set(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, pointers);
  cudnn.finalize(pack);
  const cudnnStatus_t status = cudnn.execute(handle, plan.raw, pack);
  cudnn.destroy(pack);
  return status;
}

#endif

}  // namespace shim_test

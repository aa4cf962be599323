// The cuDNN handle, and the size queries of batch normalization, whose work is skipped.
#include "tests/nullgpu/cudnn/dispatch.h"
#include "tests/nullgpu/cudnn/execution.h"

namespace nullgpu {
namespace {

cudnnStatus_t create(cudnnHandle_t* handle) {
  if (!handle) return CUDNN_STATUS_BAD_PARAM;
  if (Gpu::visible_devices().empty()) return CUDNN_STATUS_NOT_INITIALIZED;
  // Like any user of the runtime, cuDNN makes a context current where there is none.
  int& device = Gpu::current_device();
  if (device < 0) device = 0;
  *handle = new cudnnContext{device};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t destroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t set_stream(cudnnHandle_t handle, cudaStream_t stream) {
  if (!handle) return CUDNN_STATUS_BAD_PARAM_NULL_POINTER;
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t get_stream(cudnnHandle_t handle, cudaStream_t* stream) {
  if (!handle || !stream) return CUDNN_STATUS_BAD_PARAM_NULL_POINTER;
  *stream = handle->stream;
  return CUDNN_STATUS_SUCCESS;
}

// Zeroes the size that the last argument points to.
template <typename... Arguments>
cudnnStatus_t no_bytes(Arguments... arguments) {
  *std::get<sizeof...(Arguments) - 1>(std::tuple(arguments...)) = 0;
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

std::vector<Double> handle_doubles() {
  return {DOUBLE(cudnnCreate, create),
          DOUBLE(cudnnDestroy, destroy),
          DOUBLE(cudnnSetStream, set_stream),
          DOUBLE(cudnnGetStream, get_stream),
          DOUBLE(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize, no_bytes),
          DOUBLE(cudnnGetBatchNormalizationBackwardExWorkspaceSize, no_bytes),
          DOUBLE(cudnnGetBatchNormalizationTrainingExReserveSpaceSize, no_bytes)};
}

}  // namespace nullgpu

#include "shim/legacy_hooks.h"

#include <cstring>

#include "shim/handles.h"

namespace cudnntrace::shim {
namespace {

// `read` fills in the call. One whose descriptors cannot be read has no problem to record.
template <class Read>
void record(const Cudnn& cudnn, cudnnHandle_t handle, cudnnStatus_t status, int64_t start,
            const Read& read) {
  if (!is_recording()) return;
  fenced([&] {
    // With `{}` or memset, GCC emits `rep stos`, which takes longer to start than this to finish.
    LegacyOccasion key;
    explicit_bzero(&key, sizeof key);
    if (!read(key.call)) return;
    ThreadState& thread = this_thread();
    key.occasion = occasion_of(thread, cudnn, handle, status);
    const uint32_t* site = thread.legacy_sites.find(key);
    if (!site) {
      site = &thread.legacy_sites.store(
          key, define_site(thread.recorder, Subject(problem_of(key.call)), key.occasion,
                           choice_of(key.call), key.call.workspace_bytes));
    }
    thread.recorder.call(*site, start, false);
  });
}

}  // namespace

void record_convolution(const Cudnn& cudnn, cudnnHandle_t handle, const Operands& operands,
                        const void* alpha, const void* beta, int algorithm, size_t workspace_bytes,
                        cudnnStatus_t status, int64_t start) {
  record(cudnn, handle, status, start, [&](LegacyCall& call) {
    call.algorithm = algorithm;
    call.workspace_bytes = workspace_bytes;
    return read_convolution(cudnn, operands, call) && read_scalars(alpha, beta, call);
  });
}

cudnnStatus_t on_bias_activation(
    const Cudnn& cudnn, decltype(&cudnnConvolutionBiasActivationForward) real, cudnnHandle_t handle,
    const void* alpha1, cudnnTensorDescriptor_t x, const void* x_data, cudnnFilterDescriptor_t w,
    const void* w_data, cudnnConvolutionDescriptor_t convolution,
    cudnnConvolutionFwdAlgo_t algorithm, void* workspace, size_t workspace_bytes,
    const void* alpha2, cudnnTensorDescriptor_t z, const void* z_data, cudnnTensorDescriptor_t bias,
    const void* bias_data, cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t y,
    void* y_data) {
  const int64_t start = now();
  const cudnnStatus_t status =
      real(handle, alpha1, x, x_data, w, w_data, convolution, algorithm, workspace, workspace_bytes,
           alpha2, z, z_data, bias, bias_data, activation, y, y_data);
  record(cudnn, handle, status, start, [&](LegacyCall& call) {
    call.algorithm = algorithm;
    call.workspace_bytes = workspace_bytes;
    return read_convolution(cudnn, operands_of(x, x_data, w, w_data, convolution, y, y_data),
                            call) &&
           read_scalars(alpha1, alpha2, call) && read_epilogue(cudnn, bias, activation, call);
  });
  return status;
}

cudnnStatus_t on_backward_bias(const Cudnn& cudnn, decltype(&cudnnConvolutionBackwardBias) real,
                               cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t dy,
                               const void* dy_data, const void* beta, cudnnTensorDescriptor_t db,
                               void* db_data) {
  const int64_t start = now();
  const cudnnStatus_t status = real(handle, alpha, dy, dy_data, beta, db, db_data);
  record(cudnn, handle, status, start, [&](LegacyCall& call) {
    return read_bias_gradient(cudnn, dy, dy_data, db, db_data, call) &&
           read_scalars(alpha, beta, call);
  });
  return status;
}

}  // namespace cudnntrace::shim

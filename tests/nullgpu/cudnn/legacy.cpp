// The legacy convolution calls. Their descriptors are real cuDNN's.
#include <algorithm>
#include <limits>

#include "tests/nullgpu/core/tallies.h"
#include "tests/nullgpu/cudnn/algorithms.h"
#include "tests/nullgpu/cudnn/dispatch.h"
#include "tests/nullgpu/cudnn/execution.h"

namespace nullgpu {
namespace {

using Handle = cudnnHandle_t;
using TensorDesc = cudnnTensorDescriptor_t;
using FilterDesc = cudnnFilterDescriptor_t;
using ConvDesc = cudnnConvolutionDescriptor_t;

constexpr cudnnStatus_t kOk = CUDNN_STATUS_SUCCESS;

Address address(const void* pointer) { return reinterpret_cast<Address>(pointer); }

std::optional<Tensor> read(TensorDesc descriptor) {
  cudnnDataType_t type{};
  int rank = 0, dims[CUDNN_DIM_MAX], strides[CUDNN_DIM_MAX];
  if (REAL(cudnnGetTensorNdDescriptor)(descriptor, CUDNN_DIM_MAX, &type, &rank, dims, strides) ||
      rank < 3) {
    return std::nullopt;
  }
  return Tensor{
      type_of(type), {dims, dims + rank}, {strides, strides + rank}, size_of(type_of(type))};
}

std::optional<Tensor> read(FilterDesc descriptor) {
  cudnnDataType_t type{};
  cudnnTensorFormat_t format{};
  int rank = 0, dims[CUDNN_DIM_MAX];
  if (REAL(cudnnGetFilterNdDescriptor)(descriptor, CUDNN_DIM_MAX, &type, &format, &rank, dims) ||
      rank < 3) {
    return std::nullopt;
  }
  return packed_tensor(type_of(type), {dims, dims + rank}, format == CUDNN_TENSOR_NHWC);
}

struct Request {
  Problem problem;
  cudnnMathType_t math;
};

std::optional<Request> read(Handle handle, const char* op, TensorDesc x_desc, FilterDesc w_desc,
                            ConvDesc conv, TensorDesc y_desc) {
  const auto x = read(x_desc), w = read(w_desc), y = read(y_desc);
  int rank = 0, groups = 0, pad[CUDNN_DIM_MAX], stride[CUDNN_DIM_MAX], dilation[CUDNN_DIM_MAX];
  cudnnConvolutionMode_t mode{};
  cudnnDataType_t compute{};
  cudnnMathType_t math{};
  if (!handle || !x || !w || !y ||
      REAL(cudnnGetConvolutionNdDescriptor)(conv, CUDNN_DIM_MAX - 2, &rank, pad, stride, dilation,
                                            &mode, &compute) ||
      REAL(cudnnGetConvolutionGroupCount)(conv, &groups) ||
      REAL(cudnnGetConvolutionMathType)(conv, &math)) {
    return std::nullopt;
  }
  const Problem problem{op,
                        *x,
                        *w,
                        *y,
                        {pad, pad + rank},
                        {stride, stride + rank},
                        {dilation, dilation + rank},
                        mode == CUDNN_CONVOLUTION};
  const bool consistent = std::ssize(x->dims) == rank + 2 && std::ssize(w->dims) == rank + 2 &&
                          x->type == w->type && x->dims[1] == w->dims[1] * groups &&
                          w->dims[0] % groups == 0 && y->dims == problem.expected_y_dims();
  return consistent ? std::optional(Request{problem, math}) : std::nullopt;
}

// cuDNN orders the descriptors by direction, so their types tell which one a call means.
std::optional<Request> read(Handle handle, TensorDesc x, FilterDesc w, ConvDesc c, TensorDesc y) {
  return read(handle, "fwd", x, w, c, y);
}
std::optional<Request> read(Handle handle, FilterDesc w, TensorDesc y, ConvDesc c, TensorDesc x) {
  return read(handle, "dgrad", x, w, c, y);
}
std::optional<Request> read(Handle handle, TensorDesc x, TensorDesc y, ConvDesc c, FilterDesc w) {
  return read(handle, "wgrad", x, w, c, y);
}

double scalar(const void* value, Type type) {
  return type == Type::kF64 ? *static_cast<const double*>(value)
                            : *static_cast<const float*>(value);
}

template <typename Perf>
cudnnStatus_t answer(const std::optional<Request>& request, bool timed, size_t workspace_limit,
                     int wanted, int* returned, Perf* results) {
  if (!request || wanted < 1 || !returned || !results) return CUDNN_STATUS_BAD_PARAM;
  std::vector<Perf> all;
  for (const Offer& entry : offers(request->problem, request->math)) {
    Perf& perf = all.emplace_back();
    perf.algo = static_cast<decltype(Perf::algo)>(entry.algorithm);
    perf.memory = entry.workspace_bytes.value_or(0);
    perf.status = !entry.workspace_bytes          ? CUDNN_STATUS_NOT_SUPPORTED
                  : perf.memory > workspace_limit ? CUDNN_STATUS_ALLOC_FAILED
                                                  : kOk;
    perf.time = -1;
    perf.determinism = entry.deterministic ? CUDNN_DETERMINISTIC : CUDNN_NON_DETERMINISTIC;
    perf.mathType = entry.math;
    if (timed && perf.status == kOk) {
      const double us = behaviour_of(request->problem, entry.choice).us;
      perf.time = static_cast<float>(us / 1000);
      gpu()->device(std::max(Gpu::current_device(), 0)).now_us += us;
    }
  }
  std::ranges::stable_sort(all, {},
                           [](const Perf& p) { return std::pair(p.status != kOk, p.time); });
  *returned = std::min<int>(wanted, std::ssize(all));
  std::copy_n(all.begin(), *returned, results);
  tally(timed ? "find" : "heuristic", request->problem.spec());
  return kOk;
}

template <typename A, typename B, typename Out, typename Perf>
cudnnStatus_t get(Handle handle, A a, B b, ConvDesc conv, Out out, int wanted, int* returned,
                  Perf* results) {
  return answer(read(handle, a, b, conv, out), false, std::numeric_limits<size_t>::max(), wanted,
                returned, results);
}

template <typename A, typename B, typename Out, typename Perf>
cudnnStatus_t find(Handle handle, A a, B b, ConvDesc conv, Out out, int wanted, int* returned,
                   Perf* results) {
  const size_t limit = handle ? gpu()->memory.free_bytes(handle->device) : 0;
  return answer(read(handle, a, b, conv, out), true, limit, wanted, returned, results);
}

template <typename A, typename B, typename Out, typename Perf>
cudnnStatus_t find_ex(Handle handle, A a, const void* a_data, B b, const void* b_data,
                      ConvDesc conv, Out out, void* out_data, int wanted, int* returned,
                      Perf* results, void* workspace, size_t workspace_bytes) {
  if (script().check_buffers && (!a_data || !b_data || !out_data)) return CUDNN_STATUS_BAD_PARAM;
  return answer(read(handle, a, b, conv, out), true, workspace ? workspace_bytes : 0, wanted,
                returned, results);
}

template <int kAlgorithms>
cudnnStatus_t max_count(Handle handle, int* count) {
  if (!handle || !count) return CUDNN_STATUS_BAD_PARAM;
  *count = kAlgorithms + kTensorCoreAlgorithms;
  return kOk;
}

cudnnStatus_t prepare(const std::optional<Request>& request, int algorithm, Kernel& kernel) {
  if (!request || algorithm < 0 || algorithm >= algorithm_count(request->problem.op)) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  const Problem& problem = kernel.problem = request->problem;
  const Offer chosen = offer(problem, algorithm, request->math);
  if (!chosen.workspace_bytes) return CUDNN_STATUS_NOT_SUPPORTED;
  kernel.workspace_bytes = *chosen.workspace_bytes;
  kernel.operands = convolution_operands(problem.op, {{problem.x}, {problem.w}, {problem.y}});
  kernel.choose(chosen.choice);
  return kOk;
}

template <typename A, typename B, typename Out, typename Algorithm>
cudnnStatus_t workspace_size(Handle handle, A a, B b, ConvDesc conv, Out out, Algorithm algorithm,
                             size_t* bytes) {
  if (!bytes) return CUDNN_STATUS_BAD_PARAM;
  Kernel kernel;
  const cudnnStatus_t status = prepare(read(handle, a, b, conv, out), algorithm, kernel);
  *bytes = kernel.workspace_bytes;
  return status;
}

cudnnStatus_t run(const char* function, Handle handle, Kernel kernel, const void* alpha,
                  const void* beta, std::vector<Address> buffers, void* workspace = nullptr,
                  size_t workspace_bytes = 0) {
  if (!alpha || !beta) return refuse(function, "alpha or beta is missing");
  if (script().check_buffers && workspace_bytes < kernel.workspace_bytes) {
    return refuse(function, "the workspace is too small for " + kernel.spec + " " + kernel.choice);
  }
  kernel.alpha = scalar(alpha, kernel.problem.y.type);
  kernel.beta = scalar(beta, kernel.problem.y.type);
  return execute(handle, {function, std::make_shared<Kernel>(std::move(kernel)), std::move(buffers),
                          address(workspace)});
}

template <typename A, typename B, typename Algorithm, typename Out>
cudnnStatus_t convolve(Handle handle, const void* alpha, A a, const void* a_data, B b,
                       const void* b_data, ConvDesc conv, Algorithm algorithm, void* workspace,
                       size_t workspace_bytes, const void* beta, Out out, void* out_data) {
  const char* function = std::is_same_v<A, FilterDesc>     ? "cudnnConvolutionBackwardData"
                         : std::is_same_v<Out, FilterDesc> ? "cudnnConvolutionBackwardFilter"
                                                           : "cudnnConvolutionForward";
  Kernel kernel;
  if (const auto status = prepare(read(handle, a, b, conv, out), algorithm, kernel)) return status;
  return run(function, handle, std::move(kernel), alpha, beta,
             {address(a_data), address(b_data), address(out_data)}, workspace, workspace_bytes);
}

cudnnStatus_t bias_activation(Handle handle, const void* alpha1, TensorDesc x, const void* x_data,
                              FilterDesc w, const void* w_data, ConvDesc conv,
                              cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                              size_t workspace_bytes, const void* alpha2, TensorDesc z_desc,
                              const void* z_data, TensorDesc bias_desc, const void* bias_data,
                              cudnnActivationDescriptor_t activation, TensorDesc y, void* y_data) {
  Kernel kernel{Computation::kBiasActivation};
  if (const auto status = prepare(read(handle, x, w, conv, y), algorithm, kernel)) return status;
  const auto z = read(z_desc), bias = read(bias_desc);
  const Dims& y_dims = kernel.problem.y.dims;
  cudnnActivationMode_t mode{};
  cudnnNanPropagation_t nan{};
  double ceiling = 0;
  if (!z || !bias || z->dims != y_dims || bias->dims[1] != y_dims[1] ||
      bias->elements() != y_dims[1] ||
      REAL(cudnnGetActivationDescriptor)(activation, &mode, &nan, &ceiling)) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  kernel.relu = mode == CUDNN_ACTIVATION_RELU;
  if (!kernel.relu && (mode != CUDNN_ACTIVATION_IDENTITY ||
                       algorithm != CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM)) {
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  kernel.operands.insert(kernel.operands.begin() + 2, {{*z}, {*bias}});
  return run(
      "cudnnConvolutionBiasActivationForward", handle, std::move(kernel), alpha1, alpha2,
      {address(x_data), address(w_data), address(z_data), address(bias_data), address(y_data)},
      workspace, workspace_bytes);
}

cudnnStatus_t backward_bias(Handle handle, const void* alpha, TensorDesc dy_desc,
                            const void* dy_data, const void* beta, TensorDesc db_desc,
                            void* db_data) {
  const auto dy = read(dy_desc), db = read(db_desc);
  if (!handle || !dy || !db || db->dims[1] != dy->dims[1] || db->elements() != dy->dims[1]) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  Kernel kernel{Computation::kBiasGradient, {.op = "bias_grad", .y = *dy}, {{*dy}, {*db, true}}};
  kernel.choose({.algorithm = "REDUCE"});
  return run("cudnnConvolutionBackwardBias", handle, std::move(kernel), alpha, beta,
             {address(dy_data), address(db_data)});
}

}  // namespace

#define LOGGED(name, function)                        \
  DOUBLE(name, [](Handle handle, auto... arguments) { \
    LOG_CALL(name, arguments...);                     \
    return function(handle, arguments...);            \
  })

#define DIRECTION(name, algorithms)                                                               \
  LOGGED(cudnnConvolution##name, convolve), DOUBLE(cudnnGetConvolution##name##Algorithm_v7, get), \
      DOUBLE(cudnnGetConvolution##name##AlgorithmMaxCount, max_count<(algorithms)>),              \
      DOUBLE(cudnnGetConvolution##name##WorkspaceSize, workspace_size),                           \
      LOGGED(cudnnFindConvolution##name##Algorithm, find),                                        \
      LOGGED(cudnnFindConvolution##name##AlgorithmEx, find_ex)

std::vector<Double> legacy_doubles() {
  return {DIRECTION(Forward, CUDNN_CONVOLUTION_FWD_ALGO_COUNT),
          DIRECTION(BackwardData, CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT),
          DIRECTION(BackwardFilter, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT),
          LOGGED(cudnnConvolutionBiasActivationForward, bias_activation),
          LOGGED(cudnnConvolutionBackwardBias, backward_bias)};
}

}  // namespace nullgpu

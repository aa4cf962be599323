/* A stand-in for an old cuDNN, which keeps descriptors and computes nothing. It starts at once, and
 * needs no lock. TINY_VERSION is its version; from 8000 on it also has a little of the graph API.
 * It aborts when it is given a handle that another copy made. */
#include <cudnn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(misc-unused-parameters): C needs a name for each. */

static const cudnnStatus_t kBadParam = 3, kNotSupported = 9; /* As before cuDNN 9. */

struct cudnnContext {
  const void* maker;
};
struct cudnnTensorStruct {
  cudnnDataType_t type;
  int rank, dims[CUDNN_DIM_MAX], strides[CUDNN_DIM_MAX];
};
struct cudnnFilterStruct {
  cudnnDataType_t type;
  cudnnTensorFormat_t format;
  int rank, dims[CUDNN_DIM_MAX];
};
struct cudnnConvolutionStruct {
  int rank, pad[3], stride[3], dilation[3];
  cudnnConvolutionMode_t mode;
  cudnnDataType_t type;
  int groups;
  cudnnMathType_t math;
};

/* Real cuDNN holds this text too, and the shim knows a static copy by it. */
static const char this_copy[] = "Thread=%llu; GPU=%d; Handle=%p; StreamId=%p";

static cudnnStatus_t check(cudnnHandle_t handle) {
  if (handle && handle->maker != this_copy) abort();
  return handle ? 0 : kBadParam;
}

size_t cudnnGetVersion(void) { return TINY_VERSION; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (getenv("TINY_CUDNN_HAS_NO_GPU")) return kNotSupported;
  *handle = malloc(sizeof **handle);
  (*handle)->maker = this_copy;
  return 0;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  free(handle);
  return 0;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) { return check(handle); }

#define LIFETIME(Kind)                                                           \
  cudnnStatus_t cudnnCreate##Kind##Descriptor(cudnn##Kind##Descriptor_t* made) { \
    *made = calloc(1, sizeof **made);                                            \
    return 0;                                                                    \
  }                                                                              \
  cudnnStatus_t cudnnDestroy##Kind##Descriptor(cudnn##Kind##Descriptor_t made) { \
    free(made);                                                                  \
    return 0;                                                                    \
  }
LIFETIME(Tensor)
LIFETIME(Filter)
LIFETIME(Convolution)

static void copy(int* to, const int* from, int count) { memcpy(to, from, count * sizeof *to); }

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
                                         int rank, const int dims[], const int strides[]) {
  *tensor = (struct cudnnTensorStruct){type, rank};
  copy(tensor->dims, dims, rank);
  copy(tensor->strides, strides, rank);
  return 0;
}

cudnnStatus_t cudnnGetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, int capacity,
                                         cudnnDataType_t* type, int* rank, int dims[],
                                         int strides[]) {
  *type = tensor->type;
  copy(dims, tensor->dims, *rank = tensor->rank);
  copy(strides, tensor->strides, *rank);
  return 0;
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int dims[]) {
  *filter = (struct cudnnFilterStruct){type, format, rank};
  copy(filter->dims, dims, rank);
  return 0;
}

cudnnStatus_t cudnnGetFilterNdDescriptor(cudnnFilterDescriptor_t filter, int capacity,
                                         cudnnDataType_t* type, cudnnTensorFormat_t* format,
                                         int* rank, int dims[]) {
  *type = filter->type;
  *format = filter->format;
  copy(dims, filter->dims, *rank = filter->rank);
  return 0;
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t to, int rank,
                                              const int pad[], const int stride[],
                                              const int dilation[], cudnnConvolutionMode_t mode,
                                              cudnnDataType_t type) {
  *to = (struct cudnnConvolutionStruct){.rank = rank, .mode = mode, .type = type, .groups = 1};
  copy(to->pad, pad, rank);
  copy(to->stride, stride, rank);
  copy(to->dilation, dilation, rank);
  return 0;
}

cudnnStatus_t cudnnGetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t from, int capacity,
                                              int* rank, int pad[], int stride[], int dilation[],
                                              cudnnConvolutionMode_t* mode, cudnnDataType_t* type) {
  copy(pad, from->pad, *rank = from->rank);
  copy(stride, from->stride, *rank);
  copy(dilation, from->dilation, *rank);
  *mode = from->mode;
  *type = from->type;
  return 0;
}

#define PROPERTY(Name, Type, member)                                                         \
  cudnnStatus_t cudnnSetConvolution##Name(cudnnConvolutionDescriptor_t to, Type value) {     \
    to->member = value;                                                                      \
    return 0;                                                                                \
  }                                                                                          \
  cudnnStatus_t cudnnGetConvolution##Name(cudnnConvolutionDescriptor_t from, Type value[]) { \
    *value = from->member;                                                                   \
    return 0;                                                                                \
  }
#pragma GCC diagnostic ignored "-Warray-parameter"
PROPERTY(GroupCount, int, groups)
PROPERTY(MathType, cudnnMathType_t, math)

/* Algorithm n needs n KiB, and DIRECT does not exist. */
cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
  *bytes = (size_t)algorithm << 10;
  return algorithm == CUDNN_CONVOLUTION_FWD_ALGO_DIRECT ? kNotSupported : check(handle);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x, const void* x_data,
                                      cudnnFilterDescriptor_t w, const void* w_data,
                                      cudnnConvolutionDescriptor_t convolution,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t workspace_bytes, const void* beta,
                                      cudnnTensorDescriptor_t y, void* y_data) {
  if (getenv("TINY_CUDNN_CAN_BE_CANCELLED")) pthread_testcancel();
  return alpha && x && w && convolution && beta && y ? check(handle) : kBadParam;
}

#if TINY_VERSION < 8000

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                                  cudnnFilterDescriptor_t w,
                                                  cudnnConvolutionDescriptor_t convolution,
                                                  cudnnTensorDescriptor_t y, int preference,
                                                  size_t limit,
                                                  cudnnConvolutionFwdAlgo_t* algorithm) {
  *algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
  return check(handle);
}

#else

/* A thread's next descriptor takes this address. */
static _Thread_local void* last_destroyed;

/* Every descriptor keeps just the engine's index, and hands it on. */
cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, void** made) {
  *made = last_destroyed ? last_destroyed : malloc(sizeof(int64_t));
  last_destroyed = NULL;
  *(int64_t*)*made = 0;
  return 0;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(void* descriptor) {
  free(last_destroyed);
  last_destroyed = descriptor;
  return 0;
}

cudnnStatus_t cudnnBackendFinalize(void* descriptor) { return descriptor ? 0 : kBadParam; }

cudnnStatus_t cudnnBackendSetAttribute(void* descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX) *(int64_t*)descriptor = *(const int64_t*)values;
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) *(int64_t*)descriptor = **(int64_t* const*)values;
  return 0;
}

cudnnStatus_t cudnnBackendGetAttribute(void* descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t capacity,
                                       int64_t* count, void* values) {
  *count = name != CUDNN_ATTR_ENGINECFG_KNOB_CHOICES;
  if (name == CUDNN_ATTR_ENGINECFG_ENGINE) **(int64_t**)values = *(int64_t*)descriptor;
  if (type == CUDNN_TYPE_INT64) *(int64_t*)values = *(int64_t*)descriptor;
  return 0;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, void* plan, void* pack) {
  return plan && pack ? check(handle) : kBadParam;
}

#endif
/* NOLINTEND(misc-unused-parameters) */

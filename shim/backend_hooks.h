// The hooks of cuDNN's graph API.
#pragma once

#include "shim/real_cudnn.h"
#include "shim/thread_state.h"

namespace cudnntrace::shim {

// Of a plan's execution that has just returned.
void record_call(const PlanCall& call, cudnnBackendDescriptor_t pack, int64_t start);

inline bool is_same_pack(cudnnBackendDescriptor_t pack) {
  return all_of(pack != nullptr, pack == steady_thread.last_calls_pack);
}

// Variant packs are made in steady_calls.h.
cudnnStatus_t on_create_descriptor(const Cudnn& cudnn, decltype(&cudnnBackendCreateDescriptor) real,
                                   cudnnBackendDescriptorType_t type,
                                   cudnnBackendDescriptor_t* descriptor);
cudnnStatus_t on_destroy_descriptor(const Cudnn& cudnn,
                                    decltype(&cudnnBackendDestroyDescriptor) real,
                                    cudnnBackendDescriptor_t descriptor);
cudnnStatus_t on_set_attribute(const Cudnn& cudnn, decltype(&cudnnBackendSetAttribute) real,
                               cudnnBackendDescriptor_t descriptor,
                               cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                               int64_t count, const void* elements);
cudnnStatus_t on_get_attribute(const Cudnn& cudnn, decltype(&cudnnBackendGetAttribute) real,
                               cudnnBackendDescriptor_t descriptor,
                               cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                               int64_t capacity, int64_t* count, void* elements);
cudnnStatus_t on_finalize(const Cudnn& cudnn, decltype(&cudnnBackendFinalize) real,
                          cudnnBackendDescriptor_t descriptor);
cudnnStatus_t on_execute(const Cudnn& cudnn, decltype(&cudnnBackendExecute) real,
                         cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                         cudnnBackendDescriptor_t pack);
cudnnStatus_t on_populate_graph(const Cudnn& cudnn, decltype(&cudnnBackendPopulateCudaGraph) real,
                                cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                cudnnBackendDescriptor_t pack, cudaGraph_t graph);

}  // namespace cudnntrace::shim

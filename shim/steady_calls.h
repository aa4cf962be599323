// Shortcuts for the calls of a steady step. Each does all that there is to do, with no lock, no
// allocation and no change to errno, or else hands the call to `hook`.
#pragma once

#include "shim/backend_hooks.h"
#include "shim/guest.h"
#include "shim/steady_state.h"
#include "shim/thread_state.h"

namespace cudnntrace::shim::shortcut {

// Another thread may have destroyed the pack, and have made something else at its address.
inline bool is_newest_pack(cudnnBackendDescriptor_t descriptor) {
  return all_of(descriptor == steady_thread.newest_pack,
                steady_thread.creations_at_newest_pack == count_of(steady_process.creations));
}

inline cudnnStatus_t on_set_stream(const Cudnn& cudnn, auto hook, cudnnHandle_t handle,
                                   cudaStream_t stream) {
  if (!all_of(is_in_context(cudnn, handle), stream == steady_thread.context.stream)) [[unlikely]] {
    if (cudnn.is_recorded) return hook(cudnn, handle, stream);
  }
  return cudnn.cudnnSetStream(handle, stream);
}

inline cudnnStatus_t on_create_descriptor(const Cudnn& cudnn, auto hook,
                                          cudnnBackendDescriptorType_t type,
                                          cudnnBackendDescriptor_t* descriptor) {
  if (type != CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR) [[unlikely]] {
    return hook(cudnn, type, descriptor);
  }
  const cudnnStatus_t status = cudnn.cudnnBackendCreateDescriptor(type, descriptor);
  if (status != CUDNN_STATUS_SUCCESS) [[unlikely]] {
    return status;
  }
  SteadyThread& thread = steady_thread;
  // Another thread may have destroyed the pack that had this address.
  if (*descriptor == thread.last_calls_pack) [[unlikely]] {
    thread.last_calls_pack = nullptr;
  }
  thread.newest_pack = *descriptor;
  thread.creations_at_newest_pack = count_of(steady_process.creations);
  return status;
}

inline cudnnStatus_t on_set_attribute(const Cudnn& cudnn, auto hook,
                                      cudnnBackendDescriptor_t descriptor,
                                      cudnnBackendAttributeName_t name, auto... values) {
  if (name < CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS || name > CUDNN_ATTR_VARIANT_PACK_WORKSPACE)
      [[unlikely]] {
    return hook(cudnn, descriptor, name, values...);
  }
  return cudnn.cudnnBackendSetAttribute(descriptor, name, values...);
}

inline cudnnStatus_t on_finalize(const Cudnn& cudnn, auto hook,
                                 cudnnBackendDescriptor_t descriptor) {
  if (!is_newest_pack(descriptor)) [[unlikely]] {
    return hook(cudnn, descriptor);
  }
  // The call that follows needs it.
  __builtin_prefetch(steady_thread.state);
  return cudnn.cudnnBackendFinalize(descriptor);
}

inline bool try_to_record(const PlanCall& call, cudnnBackendDescriptor_t pack, int64_t start) {
  ThreadState& thread = *steady_thread.state;
  const PlanSite* found = thread.plan_sites.find(call);
  if (!found || found->destructions != count_of(steady_process.destructions)) [[unlikely]] {
    return false;
  }
  return thread.recorder.try_call(found->site, start, is_same_pack(pack));
}

// It comes first in the hot code, which then fits one page.
[[gnu::hot, gnu::flatten, gnu::aligned(4096)]] inline cudnnStatus_t on_execute(
    const Cudnn& cudnn, auto hook, cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
    cudnnBackendDescriptor_t pack) {
  if (!all_of(is_in_context(cudnn, handle), !steady_thread.is_inside_hook)) [[unlikely]] {
    return cudnn.is_recorded ? hook(cudnn, handle, plan, pack)
                             : cudnn.cudnnBackendExecute(handle, plan, pack);
  }
  const InsideHook inside;
  const HandleContext& context = steady_thread.context;
  PlanCall call{plan, {context.model, context.device, context.stream}};
  // What the record needs can arrive while cuDNN works.
  steady_thread.state->plan_sites.prefetch(call);
  steady_thread.state->recorder.prefetch();
  const int64_t start = steady_thread.clock.now();
  const cudnnStatus_t status = cudnn.cudnnBackendExecute(handle, plan, pack);
  call.occasion.status = status;
  call.occasion.captured = was_captured(context.stream, status);
  if (!try_to_record(call, pack, start)) [[unlikely]] {
    record_call(call, pack, start);
  }
  steady_thread.last_calls_pack = pack;
  return status;
}

inline cudnnStatus_t on_destroy_descriptor(const Cudnn& cudnn, auto hook,
                                           cudnnBackendDescriptor_t descriptor) {
  SteadyThread& thread = steady_thread;
  if (descriptor == thread.last_calls_pack) [[likely]] {
    thread.last_calls_pack = nullptr;
  }
  if (!is_newest_pack(descriptor)) [[unlikely]] {
    return hook(cudnn, descriptor);
  }
  thread.newest_pack = nullptr;
  return cudnn.cudnnBackendDestroyDescriptor(descriptor);
}

}  // namespace cudnntrace::shim::shortcut

#include "shim/handles.h"

#include <atomic>
#include <unordered_map>

#include "shim/guest.h"
#include "shim/models.h"
#include "shim/tuning.h"

namespace cudnntrace::shim {

namespace {

using Handles = std::unordered_map<cudnnHandle_t, std::shared_ptr<Handle>>;

void forget(cudnnHandle_t raw) {
  if (Locked<Handles>()->erase(raw) == 0) return;
  ++steady_process.destructions;
  ++steady_process.context_changes;
}

std::shared_ptr<Handle> find_or_add(const Cudnn& cudnn, cudnnHandle_t raw) {
  if (const Locked<Handles> handles; handles->contains(raw)) return handles->at(raw);
  std::shared_ptr<Handle> added(new Handle{&current_device(cudnn, raw != nullptr)});
  // Each cuDNN has a null handle of its own.
  return raw ? Locked<Handles>()->try_emplace(raw, added).first->second : added;
}

Handle& handle_of(ThreadState& thread, const Cudnn& cudnn, cudnnHandle_t raw) {
  const uint64_t destructions = count_of(steady_process.destructions);
  const KnownHandle* known = thread.handles.find(raw);
  if (known && known->cudnn == &cudnn && known->destructions == destructions) return *known->handle;
  Handle& handle =
      *thread.handles.store(raw, {&cudnn, destructions, find_or_add(cudnn, raw)}).handle;
  const ThreadState* first = nullptr;
  if (!handle.first_user.compare_exchange_strong(first, &thread) && first != &thread) {
    handle.has_several_users = true;
  }
  return handle;
}

// Gives the thread its state too, which a steady call takes for granted.
Handle& enter_context(const Cudnn& cudnn, cudnnHandle_t raw) {
  const uint64_t changes = steady_process.context_changes;
  Handle& handle = handle_of(this_thread(), cudnn, raw);
  steady_thread.context = {&cudnn, raw, changes, &current_model(), handle.device, handle.stream};
  return handle;
}

}  // namespace

cudnnStatus_t on_create_handle(const Cudnn& cudnn, decltype(&cudnnCreate) real,
                               cudnnHandle_t* handle) {
  const cudnnStatus_t status = real(handle);
  fenced([&] {
    if (is_recording() && (status != CUDNN_STATUS_SUCCESS || !has_begun_trace())) {
      const std::string version = "cuDNN " + std::to_string(cudnn.version);
      this_thread().recorder.write(
          {.remark = status == CUDNN_STATUS_SUCCESS
                         ? version + " was loaded and ran no convolution"
                         : version + " was loaded, but cudnnCreate failed with status " +
                               std::to_string(status)});
    }
    if (status != CUDNN_STATUS_SUCCESS) return;
    forget(*handle);
    // Describing the device is safe now. Later, a stream may be under capture.
    check_tuning_file(device_of(cudnn, *handle));
  });
  return status;
}

cudnnStatus_t on_destroy_handle(const Cudnn&, decltype(&cudnnDestroy) real, cudnnHandle_t handle) {
  fenced([&] { forget(handle); });
  return real(handle);
}

cudnnStatus_t on_set_stream(const Cudnn& cudnn, decltype(&cudnnSetStream) real,
                            cudnnHandle_t handle, cudaStream_t stream) {
  const cudnnStatus_t status = real(handle, stream);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  fenced([&] {
    Handle& known = enter_context(cudnn, handle);
    if (steady_thread.context.stream == stream) return;
    steady_thread.context.stream = stream;
    known.stream.store(stream, std::memory_order_relaxed);
    if (known.has_several_users) ++steady_process.context_changes;
  });
  return status;
}

const Device& device_of(const Cudnn& cudnn, cudnnHandle_t handle) {
  return *find_or_add(cudnn, handle)->device;
}

Occasion occasion_of(const Cudnn& cudnn, cudnnHandle_t handle, cudnnStatus_t status) {
  if (!is_in_context(cudnn, handle)) enter_context(cudnn, handle);
  const HandleContext& context = steady_thread.context;
  return {context.model, context.device, context.stream, status,
          was_captured(context.stream, status)};
}

}  // namespace cudnntrace::shim

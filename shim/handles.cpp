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
  if (Locked<Handles>()->erase(raw) != 0) ++destructions;
}

std::shared_ptr<Handle> find_or_add(const Cudnn& cudnn, cudnnHandle_t raw) {
  if (const Locked<Handles> handles; handles->contains(raw)) return handles->at(raw);
  std::shared_ptr<Handle> added(new Handle{&current_device(cudnn, raw != nullptr)});
  // Each cuDNN has a null handle of its own.
  return raw ? Locked<Handles>()->try_emplace(raw, added).first->second : added;
}

[[gnu::hot]] Handle& handle_of(ThreadState& thread, const Cudnn& cudnn, cudnnHandle_t raw) {
  const uint64_t count = destructions.load(std::memory_order_relaxed);
  const auto fits = [&](const KnownHandle* known) {
    return known && known->raw == raw && known->cudnn == &cudnn && known->destructions == count;
  };
  if (!fits(&thread.last_handle)) [[unlikely]] {
    const KnownHandle* known = thread.handles.find(raw);
    thread.last_handle =
        fits(known) ? *known
                    : thread.handles.store(raw, {raw, &cudnn, count, find_or_add(cudnn, raw)});
  }
  return *thread.last_handle.handle;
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

[[gnu::hot]] cudnnStatus_t on_set_stream(const Cudnn& cudnn, decltype(&cudnnSetStream) real,
                                         cudnnHandle_t handle, cudaStream_t stream) {
  const cudnnStatus_t status = real(handle, stream);
  if (status == CUDNN_STATUS_SUCCESS && cudnn.is_recorded) {
    fenced([&] {
      handle_of(this_thread(), cudnn, handle).stream.store(stream, std::memory_order_relaxed);
    });
  }
  return status;
}

const Device& device_of(const Cudnn& cudnn, cudnnHandle_t handle) {
  return *find_or_add(cudnn, handle)->device;
}

[[gnu::hot]] Occasion occasion_of(ThreadState& thread, const Cudnn& cudnn, cudnnHandle_t handle,
                                  cudnnStatus_t status) {
  const Handle& known = handle_of(thread, cudnn, handle);
  cudaStream_t stream = known.stream.load(std::memory_order_relaxed);
  return {&current_model(), known.device, stream, status,
          stream && status == CUDNN_STATUS_SUCCESS && is_capturing(stream)};
}

}  // namespace cudnntrace::shim

// Backend descriptors that the shim makes for itself.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "shim/real_cudnn.h"

namespace cudnntrace::shim {

// Where cuDNN refused to make it, every function fails.
class OwnDescriptor {
 public:
  OwnDescriptor(const Cudnn& cudnn, cudnnBackendDescriptorType_t type) : cudnn_(cudnn) {
    if (cudnn.cudnnBackendCreateDescriptor(type, &raw_) != CUDNN_STATUS_SUCCESS) raw_ = nullptr;
  }
  OwnDescriptor(OwnDescriptor&& other) noexcept
      : cudnn_(other.cudnn_), raw_(std::exchange(other.raw_, nullptr)) {}
  ~OwnDescriptor() {
    if (raw_) cudnn_.cudnnBackendDestroyDescriptor(raw_);
  }

  cudnnBackendDescriptor_t raw() const { return raw_; }

  template <class Value>
  bool set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
           const Value& value) const {
    return raw_ && !cudnn_.cudnnBackendSetAttribute(raw_, name, type, 1, &value);
  }
  bool set(cudnnBackendAttributeName_t name, cudnnBackendDescriptor_t other) const {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other);
  }
  bool finalize() const { return raw_ && !cudnn_.cudnnBackendFinalize(raw_); }

  // Becomes a copy of what `owner` holds under that name.
  bool fill_from(cudnnBackendDescriptor_t owner, cudnnBackendAttributeName_t name) const {
    cudnnBackendDescriptor_t target = raw_;
    int64_t count = 0;
    return raw_ && !cudnn_.cudnnBackendGetAttribute(owner, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                                    &count, &target);
  }

 private:
  const Cudnn& cudnn_;
  cudnnBackendDescriptor_t raw_ = nullptr;
};

struct OwnDescriptors {
  OwnDescriptors(const Cudnn& cudnn, cudnnBackendDescriptorType_t type, size_t count) {
    owned.reserve(count);
    while (raw.size() < count) raw.push_back(owned.emplace_back(cudnn, type).raw());
  }

  std::vector<OwnDescriptor> owned;
  std::vector<cudnnBackendDescriptor_t> raw;
};

// How many of the slots cuDNN filled.
inline std::optional<size_t> get_descriptors(const Cudnn& cudnn, cudnnBackendDescriptor_t owner,
                                             cudnnBackendAttributeName_t name,
                                             std::vector<cudnnBackendDescriptor_t> slots) {
  int64_t count = 0;
  if (cudnn.cudnnBackendGetAttribute(owner, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(slots),
                                     &count, slots.data())) {
    return std::nullopt;
  }
  return std::clamp<int64_t>(count, 0, std::ssize(slots));
}

template <class Value>
std::optional<Value> get_one(const Cudnn& cudnn, cudnnBackendDescriptor_t descriptor,
                             cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type) {
  Value value{};
  int64_t count = 0;
  if (cudnn.cudnnBackendGetAttribute(descriptor, name, type, 1, &count, &value)) return {};
  return value;
}

}  // namespace cudnntrace::shim

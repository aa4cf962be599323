#include "analyzer/device/worker/cudnn_library.h"

#include <dlfcn.h>

#include <string_view>

#include "analyzer/device/find_cudnn.h"
#include "proto/printable.h"
#include "proto/text.h"

namespace cudnntrace::device {
namespace {

constexpr size_t kFirstBackendVersion = 8000;

void* library = nullptr;

// cuDNN 9 keeps the text of the last check that failed.
std::string explanation() {
  const auto last_error = reinterpret_cast<decltype(&cudnnGetLastErrorString)>(
      dlsym(library, "cudnnGetLastErrorString"));
  char text[200] = "";
  if (last_error) last_error(text, sizeof text - 1);
  const std::string_view all = text;
  std::string_view line = all.substr(0, all.find('\n'));
  if (const size_t reason = line.find("Reason: "); reason != std::string_view::npos) {
    line.remove_prefix(reason + std::string_view("Reason: ").size());
  }
  return trim(line).empty() ? "" : " (" + printable(trim(line)) + ")";
}

}  // namespace

int64_t load_cudnn(const std::string& path) {
  library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!library) throw Failure(Status::kFailed, printable(dlerror()));
  // The first sub-library may be the one that answers.
  if (const auto parts = sub_libraries_of(path); !parts.empty()) {
    dlopen(parts.front().c_str(), RTLD_LAZY | RTLD_LOCAL);
  }
  const size_t version = CUDNN_API(cudnnGetVersion)();
  if (version < kFirstBackendVersion) {
    throw Failure(Status::kUnsupported, "replaying needs cuDNN 8 or later");
  }
  return static_cast<int64_t>(version);
}

void load_sub_libraries(const std::string& path) {
  // cuDNN reports one that does not load, if it turns out to need it.
  for (const std::string& part : sub_libraries_of(path)) {
    dlopen(part.c_str(), RTLD_LAZY | RTLD_LOCAL);
  }
}

void* cudnn_symbol(const char* name) {
  void* function = dlsym(library, name);
  if (!function) throw Failure(Status::kUnsupported, std::string("the library has no ") + name);
  return function;
}

Outcome outcome_of(cudnnStatus_t status, Status otherwise) {
  if (status == CUDNN_STATUS_SUCCESS) return {};
  constexpr std::string_view kPrefix = "CUDNN_STATUS_";
  std::string_view name = CUDNN_API(cudnnGetErrorString)(status);
  if (name.starts_with(kPrefix)) name.remove_prefix(kPrefix.size());
  Outcome outcome{otherwise, std::string(name)};
  if (name.starts_with("NOT_SUPPORTED")) outcome.status = Status::kUnsupported;
  if (name.find("ALLOC") != std::string_view::npos) outcome.status = Status::kOutOfMemory;
  return outcome;
}

void require(cudnnStatus_t status, const char* doing, Status otherwise) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const std::string detail = explanation();
  const Outcome outcome = outcome_of(status, otherwise);
  throw Failure(outcome.status, doing + (": " + outcome.reason + detail));
}

}  // namespace cudnntrace::device

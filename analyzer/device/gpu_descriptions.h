// Descriptions of GPUs, in the JSON from which cuDNN plans for a GPU that is not there.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "analyzer/device/outcomes.h"

namespace cudnntrace::device {

struct GpuDescription {
  std::string json;
  DeviceInfo info;
};

// `t4, v100, ...`
std::string built_in_gpu_names();

// By short name, or by the name that the driver gives. Case and punctuation do not matter.
std::optional<GpuDescription> built_in_gpu(std::string_view name);

// Members that are missing take the values of the built-in GPU of the nearest architecture.
// Nothing unless this is a JSON object with `deviceVer` and `multiProcessorCount`.
// cuDNN leaves the name out of a real GPU's description, so `name` replaces it unless empty.
std::optional<GpuDescription> parse_gpu_description(std::string_view json,
                                                    const std::string& name = "");

// The argument of --gpu: a built-in name or a file. Throws UserError.
GpuDescription named_gpu(const std::string& name);

}  // namespace cudnntrace::device

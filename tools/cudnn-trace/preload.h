// Puts the shim into a command, and reads what it says afterwards.
#pragma once

#include <string>

#include "tools/cudnn-trace/process.h"

namespace cudnntrace {

// The shim that was built or installed with this program. Throws std::runtime_error.
std::string find_shim();

// LD_PRELOAD takes spaces and colons for separators.
bool can_be_preloaded(const std::string& path);

struct ShimSettings {
  std::string traces_folder;  // If empty, nothing is recorded.
  std::string model;          // If empty, the shim finds a name.
  std::string tuning_file;
  std::string notes_file;
};

// Keeps what is preloaded already. Throws std::runtime_error.
Variables shim_variables(const ShimSettings& settings);

// The shim would only warn, and the job would run untuned. Throws std::runtime_error.
void check_tuning_file(const std::string& path);

}  // namespace cudnntrace

// The model that calls belong to.
#pragma once

#include <string_view>

#include "proto/trace.h"

namespace cudnntrace::shim {

// Lives as long as the process, so its address stands for it.
const trace::Model& current_model();

// An empty name goes back to CUDNNTRACE_MODEL, or else the script's.
void set_model(std::string_view name);

}  // namespace cudnntrace::shim

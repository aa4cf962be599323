// Finds the cuDNN that a caller would have reached without the shim. A process can hold several,
// such as two wheels' own copies, and each caller must keep its own. None is ever loaded.
#pragma once

#include <optional>

#include "shim/loaded_objects.h"
#include "shim/real_cudnn.h"

namespace cudnntrace::shim {

// All its functions are null.
const Cudnn& no_cudnn();

// For a call by name from that object, or from generated code.
const Cudnn& cudnn_linked_to(const std::optional<LoadedObject>& caller);

// For dlsym with a library's handle.
const Cudnn& cudnn_in_library(void* handle);
// For dlsym with RTLD_DEFAULT from the code at `caller`, or with the program's handle from null.
const Cudnn& cudnn_in_scope_of(const void* caller);

}  // namespace cudnntrace::shim

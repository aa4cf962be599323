// Remembers which cuDNN each caller's code is linked to, for as long as that code is loaded.
#pragma once

#include "shim/real_cudnn.h"

namespace cudnntrace::shim {

// For a call from the code at `caller`. With no cuDNN in the process, all functions are null.
const Cudnn& find_cudnn_for_call(const void* caller);

// Another library may come to lie where an unloaded one was, and have another cuDNN.
void forget_unloaded_clients();

}  // namespace cudnntrace::shim

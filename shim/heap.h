// The shim allocates from a heap of its own. Among the host's blocks, ours would leave holes over
// which the host's later ones scatter, and that slows each of its steps for good.
#pragma once

#include "shim/guest.h"

namespace cudnntrace::shim {

// For fork(). No other lock is taken while it is held.
ProcessMutex& heap_mutex();

}  // namespace cudnntrace::shim

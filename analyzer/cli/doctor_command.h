// `cudnn-analyze doctor`: what this machine offers, and how to mend what it lacks.
#pragma once

#include "analyzer/device/open_devices.h"

namespace cudnntrace {

// Prints to standard output, and returns the exit status.
int doctor_command(const DeviceRequest& request);

}  // namespace cudnntrace

// The record that tests compare the product's counts with.
#pragma once

#include <string_view>

namespace nullgpu {

// Appends a line to NULLGPU_COUNTS at once, so that neither fork nor SIGKILL changes a count.
void tally(std::string_view kind, std::string_view problem = {}, std::string_view choice = {},
           double us = 0);

// Tallies and prints a use of the GPU that would have failed, or hung, on a real one.
void report_misuse(std::string_view message);

}  // namespace nullgpu

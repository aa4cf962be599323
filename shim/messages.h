// All that the shim says: on standard error, and in the file that CUDNNTRACE_NOTES names.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace cudnntrace::shim {

// Allocates nothing, so it serves when memory has run out. The pieces must be printable.
void print_warning(std::initializer_list<std::string_view> pieces);

void warn(std::string_view message);

bool is_verbose();
// Prints only with CUDNNTRACE_VERBOSE=1.
void inform(std::string_view message);

bool wants_notes();
// Appends `KIND PID DETAIL` to the notes file, if there is one. docs/tracing.md lists the kinds.
void leave_note(std::string_view kind, std::string_view detail);

std::string error_text(int error_number);

}  // namespace cudnntrace::shim

// What the shim in each of a command's processes said of its work. See docs/tracing.md.
#pragma once

#include <string>

namespace cudnntrace {

struct Notes {
  bool has_trace = false;
  std::string recording;  // What was recorded, or why nothing was.
  std::string tuning;     // What became of a tuning file, had there been one.
};

// Where the shim leaves its notes for a run in `folder`.
std::string notes_file(const std::string& folder);

// Reads that file, and removes it.
Notes take_notes(const std::string& folder);

}  // namespace cudnntrace

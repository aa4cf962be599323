// The tuning file: text that says which choice to put first for which problem. See docs/tuning.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "proto/choice.h"
#include "proto/problem.h"

namespace cudnntrace {

struct TuningEntry {
  Problem problem;
  Choice choice;
  std::string comment;  // Written after the entry; not read back.
  int line = 0;         // Where it was read.
};

struct TuningFile {
  std::string gpu;  // As the device description names it.
  int64_t cudnn_version = 0;
  std::vector<TuningEntry> entries;
};

// One `SPEC -> CHOICE`. Throws NotationError.
TuningEntry parse_tuning_entry(std::string_view text);

std::string format_tuning_file(const TuningFile& file);

}  // namespace cudnntrace

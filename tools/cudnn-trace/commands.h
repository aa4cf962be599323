// The three commands of cudnn-trace. Each throws std::runtime_error for bad usage or input.
#pragma once

#include <string>
#include <vector>

#include "tools/cudnn-trace/process.h"

namespace cudnntrace {

// What the flags say. Each command reads those that it has.
struct Request {
  Command command;
  std::string name;
  std::string traces_folder;
  std::string tuning_file;
  std::vector<std::string> metrics;     // NAME=REGEX
  std::vector<std::string> parameters;  // NAME=VALUE,VALUE...
  int runs = 3;
  int warmup_runs = 0;
  std::string summary_file;
  std::string csv_file;
  bool retry_failed = false;
};

// Each returns how this program should end.
Ending run_command(const Request& request);
Ending time_command(const Request& request);
Ending study_command(const Request& request);

}  // namespace cudnntrace

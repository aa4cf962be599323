#pragma once

#include <string>

#include "analyzer/workload/load.h"

namespace cudnntrace {

// A folder in the user's cache for the results of a command whose inputs have no folder to keep
// them in. It lasts only until the command finishes, so that one that is interrupted can resume.
class Journal {
 public:
  explicit Journal(const WorkloadRequest& request);
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  // Empty if there is no cache, or the same command is running now.
  const std::string& folder() const { return folder_; }
  void finish();

 private:
  std::string folder_;
  int lock_ = -1;
};

}  // namespace cudnntrace

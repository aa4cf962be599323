#pragma once

#include "analyzer/report/report.h"

namespace cudnntrace {

struct AnalysisRequest {
  WorkloadRequest workload;
  SearchOptions search;  // Results among the inputs are added, and their folder if none is named.
  bool with_advice = true;
};

// Reads, searches and advises. `observer` gets the inputs' events. Throws UserError.
Report analyze(const AnalysisRequest& request, Sink* observer = nullptr);

}  // namespace cudnntrace

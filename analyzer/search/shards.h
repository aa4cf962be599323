#pragma once

#include "analyzer/search/options.h"
#include "analyzer/workload/workload.h"

namespace cudnntrace {

// The models with only this shard's problems. The shards take each spec once between them, are
// about equal in cost, and do not depend on the machine or on what is already saved.
Workload shard_of(Workload workload, const Shard& shard);

// A guess at a call's time, only for putting work in order before any of it is measured.
double guessed_us(const Problem& problem);

}  // namespace cudnntrace

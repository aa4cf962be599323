// Work past one machine is Slurm's: these are the two ends of an array job.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/search/options.h"

namespace cudnntrace {

// This task's shard, inside an array job. CUDNNTRACE_SHARDS gives the number of shards where the
// array is only some of them. Throws UserError for such an array without it.
std::optional<Shard> shard_from_slurm();

// Runs this program with `arguments` (without its own name) as an array of `count` tasks, each of
// which finds its shard by shard_from_slurm(). Waits, and warns of tasks that did not finish.
// Throws UserError if none could start.
void run_slurm_array(int count, const std::vector<std::string>& sbatch_options,
                     const std::vector<std::string>& arguments, const std::string& results_folder);

}  // namespace cudnntrace

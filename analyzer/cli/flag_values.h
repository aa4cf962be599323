// The values of flags. Each function throws UserError, with the flag and what it takes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analyzer/search/options.h"

namespace cudnntrace {

Depth parse_depth(std::string_view text);
Cache parse_cache(std::string_view text);
double parse_seconds(std::string_view flag, std::string_view text);
double parse_percent(std::string_view text);
Shard parse_shard(std::string_view text);
int parse_task_count(std::string_view text);
std::vector<int> parse_ordinals(std::string_view text);
int64_t parse_workspace_limit(std::string_view text);
// Also throws where two give one problem different choices.
std::vector<TuningEntry> parse_pins(const std::vector<std::string>& texts);

}  // namespace cudnntrace

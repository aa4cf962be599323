// The files that the user asked for, where `-` is standard output. All of these throw UserError.
#pragma once

#include <fstream>
#include <functional>
#include <string>
#include <vector>

namespace cudnntrace {

// That each can be written, and is neither another of them, nor an input, nor a trace. Changes
// none.
void check_outputs(const std::vector<std::string>& outputs, const std::vector<std::string>& inputs);

void write_output(const std::string& path, const std::function<void(std::ostream&)>& write);

// A file with no name, on the same disk as `path` if that is possible.
std::fstream open_scratch_beside(const std::string& path);

}  // namespace cudnntrace

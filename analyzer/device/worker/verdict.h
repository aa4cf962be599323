// Judges what an execution left in the buffers.
#pragma once

#include "analyzer/device/worker/buffers.h"
#include "analyzer/device/worker/reference.h"

namespace cudnntrace::device {

// Samples of one output as it is now, for other choices to be compared with.
Reference observe(const Buffers& buffers, const std::vector<Operand>& operands, size_t operand);

struct Leniency {
  double tolerance = 0;  // As a share of the typical size.
  // A comparison or a maximum inside a graph can tip either way, so a few elements may differ.
  double share_of_outliers = 0;
};

// `source` names the reference in a reason.
Outcome compare(const Buffers& buffers, const std::vector<Operand>& operands,
                const Reference& reference, const Leniency& leniency, const std::string& source);

}  // namespace cudnntrace::device

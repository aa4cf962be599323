// A problem's tensors and workspace on the GPU, each between two guard zones.
#pragma once

#include <memory>

#include "analyzer/device/worker/gpu.h"
#include "analyzer/device/worker/replay.h"
#include "analyzer/device/worker/values.h"

namespace cudnntrace::device {

class Buffers {
 public:
  // Allocates and fills the tensors. Throws Failure if they do not fit.
  Buffers(const Gpu& gpu, const Problem& problem, const std::vector<Operand>& operands);

  const Arguments& arguments() const { return arguments_; }
  const std::vector<Pattern>& patterns() const { return patterns_; }

  // All choices share one workspace, which only grows. Throws Failure if it cannot.
  void reserve_workspace(int64_t bytes);

  // Restores the inputs, poisons the workspace and what is about to be written, and sets the
  // guards.
  void arm(int64_t workspace_bytes);
  // What was written since arm() that should not have been; empty if nothing was.
  std::string trespass(int64_t workspace_bytes) const;
  // Nothing for a type whose elements are not read.
  std::optional<double> read(size_t operand, const Dims& index) const;

 private:
  struct Region {
    std::unique_ptr<Allocation> memory;
    Address start = 0;
    int64_t bytes = 0;
  };

  static Region allocate(int64_t bytes, int64_t misalignment);
  void fill(size_t operand) const;
  void set_guards(Address start, int64_t bytes) const;
  bool guards_hold(Address start, int64_t bytes) const;
  std::string gaps_of(size_t operand) const;

  const Gpu& gpu_;
  const std::vector<Operand>& operands_;
  bool accumulates_;  // The output is read as well.
  std::vector<Pattern> patterns_;
  std::vector<Region> regions_;    // One an operand.
  std::vector<std::string> gaps_;  // The same, as arm() left them.
  Region workspace_;
  Arguments arguments_;
};

}  // namespace cudnntrace::device

// A site is all that many calls have in common. It is written once, and a call refers to it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "shim/devices.h"
#include "shim/recorder.h"

namespace cudnntrace::shim {

// A problem, with its encoding made once.
struct Subject {
  explicit Subject(Problem problem)
      : problem(std::move(problem)), encoded(trace::encode(this->problem)) {}

  Problem problem;
  std::string encoded;
};

// What a site has besides its problem, choice and workspace.
struct Occasion {
  const trace::Model* model;
  const Device* device;
  cudaStream_t stream = nullptr;
  int32_t status = 0;
  int32_t captured = 0;  // No bool, since the struct is hashed as bytes and can have no gaps.
};

uint32_t define_site(Recorder& recorder, const Subject& subject, const Occasion& occasion,
                     const std::optional<Choice>& choice, std::optional<int64_t> workspace_bytes);

// Fills in the site, and a duration from `start` to `end`.
void record_preparation(const Subject& subject, const Device& device,
                        trace::Preparation preparation, int64_t start, int64_t end);

}  // namespace cudnntrace::shim

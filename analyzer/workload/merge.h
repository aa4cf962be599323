// Joins what several sites and processes say about one problem or model.
#pragma once

#include <unordered_map>
#include <vector>

#include "analyzer/workload/workload.h"

namespace cudnntrace {

// Adds the counts. Leaves calls_per_step alone.
void merge(ProblemUse& use, const ProblemUse& more);
void add_offered(ProblemUse& use, const std::vector<Choice>& offered);

// The index of the model with this one's name and a like environment, which then knows all that
// either knew of it. With no such model, adds one that has no problems.
size_t place_among(std::vector<Model>& models, const Model& model);

// Takes processes' models one by one, so that memory does not grow with the processes.
class ModelMerger {
 public:
  void add(const Model& model);
  std::vector<Model> finish();

 private:
  struct Sums {
    std::unordered_map<std::string, size_t> indices;  // By spec.
    double steps = 0;                                 // Of the processes whose steps are known.
  };

  std::vector<Model> models_;  // Until finish(), calls_per_step is the calls in those steps.
  std::vector<Sums> sums_;
};

}  // namespace cudnntrace

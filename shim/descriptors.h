// The shim's own account of the program's live backend descriptors. cuDNN does not give a graph's
// operations back, and programs destroy everything up to the heuristics before they make a plan.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "shim/sites.h"

namespace cudnntrace::shim {

struct Node;
struct Shortlist;

// What a call needs to know of a finalized plan.
struct Plan {
  uint32_t number = 0;  // Tells it from the earlier plans at its address.
  std::shared_ptr<const Subject> subject;
  std::optional<Choice> choice;
  std::optional<int64_t> workspace_bytes;
  // The process that last began to run it, or 0, and how. Set under process_mutex().
  int process = 0;
  Occasion occasion{};
};

// A descriptor that the program may since have destroyed.
struct WeakDescriptor {
  cudnnBackendDescriptor_t raw = nullptr;
  std::weak_ptr<const Node> node;

  cudnnBackendDescriptor_t get() const { return node.expired() ? nullptr : raw; }
};

// What an operation graph hands down to its heuristics, engines, configurations and plans.
struct Lineage {
  std::shared_ptr<const Subject> subject;
  cudnnHandle_t handle = nullptr;
  const Device* device = nullptr;
  WeakDescriptor graph;
  WeakDescriptor device_description;  // Where the program gave one in place of a handle.
};

struct Node {
  struct Setting {
    Attribute attribute;
    std::vector<std::shared_ptr<const Node>> children;  // In place of the attribute's values.
  };

  cudnnBackendDescriptorType_t type;
  std::vector<Setting> settings;  // Of an operation graph and all that goes into one.
  Lineage lineage;

  // Of heuristics.
  cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_INSTANT;
  std::atomic<int64_t> unrecorded_ns{0};
  std::shared_ptr<const Shortlist> shortlist;

  // Of a plan.
  std::optional<Choice> choice;
  std::unique_ptr<Plan> plan;
};

void add_node(cudnnBackendDescriptor_t descriptor, cudnnBackendDescriptorType_t type);
// Null for a variant pack, and for what is no descriptor.
std::shared_ptr<Node> find_node(cudnnBackendDescriptor_t descriptor);
std::shared_ptr<Node> remove_node(cudnnBackendDescriptor_t descriptor);

// The arguments are those of a cudnnBackendSetAttribute call that succeeded.
void keep_setting(Node& node, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  int64_t count, const void* elements);

Problem problem_of_node(const Node& graph);

}  // namespace cudnntrace::shim

#include "shim/shortlist.h"

#include <cstdio>
#include <map>
#include <set>

#include "shim/engine_configs.h"
#include "shim/guest.h"
#include "shim/own_descriptor.h"
#include "shim/tuning.h"

namespace cudnntrace::shim {
namespace {

constexpr auto kResults = CUDNN_ATTR_ENGINEHEUR_RESULTS;

// A program that asks for one answer has nothing to fall back on, so the entry is tried first.
bool builds(const Cudnn& cudnn, const Lineage& lineage, const TuningEntry& entry,
            const OwnDescriptor& config) {
  using Verdicts = std::map<std::pair<const TuningEntry*, const Device*>, bool>;
  const Verdicts::key_type key(&entry, lineage.device);
  if (!fill_config(cudnn, lineage, entry.choice, config.raw())) return false;
  if (const Locked<Verdicts> verdicts; verdicts->contains(key)) return verdicts->at(key);
  const bool verdict = makes_a_plan(cudnn, lineage, config.raw());
  return Locked<Verdicts>()->emplace(key, verdict).first->second;
}

std::vector<size_t> choose(const Cudnn& cudnn, std::span<const cudnnBackendDescriptor_t> configs,
                           const TuningEntry& entry) {
  std::vector<size_t> kept;
  std::set<uint64_t> kinds;
  std::string dbg;
  for (size_t index = 0; index < configs.size(); ++index) {
    char b[99]; snprintf(b,99," %ld:%lx:%ld", choice_of_config(cudnn, configs[index])->number, notes_of_config(cudnn, configs[index]), get_one<int64_t>(cudnn, configs[index], CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, CUDNN_TYPE_INT64).value_or(-1024)/1024); dbg+=b;
    if (choice_of_config(cudnn, configs[index]) == entry.choice) continue;
    if (kinds.insert(notes_of_config(cudnn, configs[index])).second) kept.push_back(index);
  }
  if (getenv("DBG")) fprintf(stderr, "%s\n", dbg.c_str());
  return kept;
}

}  // namespace

std::shared_ptr<const Shortlist> make_shortlist(const Cudnn& cudnn,
                                                cudnnBackendDescriptor_t heuristics,
                                                const Node& node) {
  const Lineage& lineage = node.lineage;
  const TuningEntry* entry = entry_to_apply(lineage.subject->problem, *lineage.device);
  if (!entry) return nullptr;
  if (!lineage.graph.get()) {
    note_refused(*entry, "the program destroyed the graph before it asked the heuristics");
    return nullptr;
  }
  const OwnDescriptor config(cudnn, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  if (!builds(cudnn, lineage, *entry, config)) {
    note_refused(*entry, "cuDNN cannot build it for this problem");
    return nullptr;
  }
  int64_t count = 0;
  if (cudnn.cudnnBackendGetAttribute(heuristics, kResults, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count,
                                     nullptr)) {
    return nullptr;
  }
  const OwnDescriptors configs(cudnn, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count);
  const auto filled = count ? get_descriptors(cudnn, heuristics, kResults, configs.raw) : 0;
  if (!filled) return nullptr;
  const bool is_last_resort = node.mode == CUDNN_HEUR_MODE_FALLBACK;
  return std::make_shared<Shortlist>(Shortlist{
      is_last_resort ? nullptr : entry, choose(cudnn, std::span(configs.raw).first(*filled), *entry)});
}

bool answer_with_shortlist(const Cudnn& cudnn, cudnnBackendDescriptor_t heuristics,
                           const Node& node, std::span<const cudnnBackendDescriptor_t> slots,
                           int64_t* count) {
  const Shortlist& list = *node.shortlist;
  const size_t tuned = list.first ? 1 : 0;
  const size_t size = tuned + list.kept.size();
  if (slots.empty()) {
    *count = static_cast<int64_t>(size);
    return true;
  }
  if (list.first) {
    if (!node.lineage.graph.get() ||
        !fill_config(cudnn, node.lineage, list.first->choice, slots.front())) {
      note_refused(*list.first, "the program's descriptors were destroyed or already filled");
      return false;
    }
    note_offered(*list.first);
  }
  // cuDNN fills the program's slots itself, and the answers that are left out go to ours.
  const size_t given = std::min(size, slots.size());
  if (given > tuned) {
    const OwnDescriptors spares(cudnn, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                list.kept[given - tuned - 1] + 1);
    std::vector<cudnnBackendDescriptor_t> targets = spares.raw;
    for (size_t slot = tuned; slot < given; ++slot) targets[list.kept[slot - tuned]] = slots[slot];
    if (get_descriptors(cudnn, heuristics, kResults, targets) != targets.size()) return false;
  }
  if (count) *count = static_cast<int64_t>(given);
  return true;
}

}  // namespace cudnntrace::shim

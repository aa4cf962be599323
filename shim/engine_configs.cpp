#include "shim/engine_configs.h"

#include <algorithm>
#include <array>

#include "shim/own_descriptor.h"

namespace cudnntrace::shim {
namespace {

// No engine has this many.
constexpr int64_t kMostKnobs = 24;
constexpr int64_t kFirstVersionWithoutPlanHandle = 90800;

std::optional<std::vector<Knob>> knobs_of(const Cudnn& cudnn, cudnnBackendDescriptor_t config) {
  const OwnDescriptors slots(cudnn, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, kMostKnobs);
  const auto count = get_descriptors(cudnn, config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, slots.raw);
  if (!count) return std::nullopt;
  std::vector<Knob> knobs;
  for (size_t index = 0; index < *count; ++index) {
    const auto type = get_one<int32_t>(cudnn, slots.raw[index], CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE,
                                       CUDNN_TYPE_KNOB_TYPE);
    const auto value = get_one<int64_t>(cudnn, slots.raw[index], CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE,
                                        CUDNN_TYPE_INT64);
    if (!type || !value) return std::nullopt;
    knobs.push_back({*type, *value});
  }
  return knobs;
}

uint32_t note_bits(const Cudnn& cudnn, const OwnDescriptor& engine,
                   cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type) {
  std::array<uint32_t, 32> notes{};
  int64_t count = 0;
  if (cudnn.cudnnBackendGetAttribute(engine.raw(), name, type, notes.size(), &count,
                                     notes.data())) {
    return 0;
  }
  uint32_t bits = 0;
  for (int64_t i = 0; i < std::min(count, std::ssize(notes)); ++i) bits |= 1U << notes[i] % 32;
  return bits;
}

}  // namespace

std::optional<Choice> choice_of_config(const Cudnn& cudnn, cudnnBackendDescriptor_t config) {
  const OwnDescriptor engine(cudnn, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  if (!engine.fill_from(config, CUDNN_ATTR_ENGINECFG_ENGINE)) return std::nullopt;
  const auto index =
      get_one<int64_t>(cudnn, engine.raw(), CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64);
  auto knobs = knobs_of(cudnn, config);
  if (!index || !knobs) return std::nullopt;
  return engine_choice(*index, std::move(*knobs));
}

std::optional<Choice> choice_of_plan(const Cudnn& cudnn, cudnnBackendDescriptor_t plan) {
  const OwnDescriptor config(cudnn, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  if (!config.fill_from(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)) return std::nullopt;
  return choice_of_config(cudnn, config.raw());
}

uint64_t notes_of_config(const Cudnn& cudnn, cudnnBackendDescriptor_t config) {
  const OwnDescriptor engine(cudnn, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  if (!engine.fill_from(config, CUDNN_ATTR_ENGINECFG_ENGINE)) return 0;
  const uint64_t behaviour =
      note_bits(cudnn, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
  return behaviour << kFirstBehaviourBit |
         note_bits(cudnn, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
}

bool fill_config(const Cudnn& cudnn, const Lineage& lineage, const Choice& choice,
                 cudnnBackendDescriptor_t config) {
  const OwnDescriptor engine(cudnn, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t device = lineage.device_description.get();
  if (!engine.set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, lineage.graph.get()) ||
      !engine.set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, choice.number) ||
      (device && !engine.set(CUDNN_ATTR_ENGINE_DEVICEPROP, device)) || !engine.finalize()) {
    return false;
  }
  const OwnDescriptors knobs(cudnn, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, choice.knobs.size());
  for (size_t index = 0; index < choice.knobs.size(); ++index) {
    const OwnDescriptor& knob = knobs.owned[index];
    if (!knob.set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE,
                  choice.knobs[index].type) ||
        !knob.set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64, choice.knobs[index].value) ||
        !knob.finalize()) {
      return false;
    }
  }
  const auto set = [&](cudnnBackendAttributeName_t name, const std::vector<void*>& parts) {
    return parts.empty() ||
           !cudnn.cudnnBackendSetAttribute(config, name, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                           std::ssize(parts), parts.data());
  };
  return set(CUDNN_ATTR_ENGINECFG_ENGINE, {engine.raw()}) &&
         set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs.raw) && !cudnn.cudnnBackendFinalize(config);
}

bool makes_a_plan(const Cudnn& cudnn, const Lineage& lineage, cudnnBackendDescriptor_t config) {
  const OwnDescriptor plan(cudnn, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  if (cudnnBackendDescriptor_t device = lineage.device_description.get()) {
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, device);
  } else if (lineage.handle && cudnn.version < kFirstVersionWithoutPlanHandle) {
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, lineage.handle);
  }
  return plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config) && plan.finalize();
}

}  // namespace cudnntrace::shim

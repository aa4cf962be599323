// Heuristics, engines and plans of the graph API.
#include <algorithm>
#include <optional>

#include "analyzer/device/worker/backend.h"
#include "analyzer/device/worker/replay.h"

namespace cudnntrace::device {
namespace {

// More than any cuDNN has of knob types or of notes. Asking for the count may be answered with 0.
constexpr int64_t kAmple = 64;

template <class Note>
std::vector<Note> notes_in(const Backend& engine, Backend::Name name, Backend::Type type) {
  std::vector<Note> notes(kAmple);
  try {
    notes.resize(std::min(engine.get(name, type, kAmple, notes.data()), kAmple));
  } catch (const Failure&) {
    // Behaviour notes came with cuDNN 8.2.
    if (name != CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE) throw;
    notes.clear();
  }
  return notes;
}

Notes notes_of(const Backend& engine) {
  const auto numerical = notes_in<cudnnBackendNumericalNote_t>(
      engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
  const auto behaviour = notes_in<cudnnBackendBehaviorNote_t>(
      engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
  const auto has = [](const auto& notes, auto note) { return std::ranges::count(notes, note) > 0; };
  return {.tensor_core = has(numerical, CUDNN_NUMERICAL_NOTE_TENSOR_CORE),
          .down_converts_inputs = has(numerical, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS),
          .reduced_precision_reduction =
              has(numerical, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION),
          .fft = has(numerical, CUDNN_NUMERICAL_NOTE_FFT),
          .winograd = has(numerical, CUDNN_NUMERICAL_NOTE_WINOGRAD),
          .nondeterministic = has(numerical, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC),
          .compiles_at_run_time = has(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)};
}

std::vector<KnobRange> knob_ranges_of(const Backend& engine) {
  std::vector<KnobRange> ranges;
  for (const Backend& knob :
       engine.children(CUDNN_ATTR_ENGINE_KNOB_INFO, CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR, kAmple)) {
    ranges.push_back({knob.value<int32_t>(CUDNN_ATTR_KNOB_INFO_TYPE, CUDNN_TYPE_KNOB_TYPE),
                      knob.value(CUDNN_ATTR_KNOB_INFO_MINIMUM_VALUE),
                      knob.value(CUDNN_ATTR_KNOB_INFO_MAXIMUM_VALUE),
                      std::max<int64_t>(knob.value(CUDNN_ATTR_KNOB_INFO_STRIDE), 1)});
  }
  std::ranges::sort(ranges);
  return ranges;
}

Choice choice_of(const Backend& config) {
  std::vector<Knob> knobs;
  for (const Backend& knob : config.children(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                             CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, kAmple)) {
    knobs.push_back({knob.value<int32_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE),
                     knob.value(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE)});
  }
  const Backend engine = config.child(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  return engine_choice(engine.value(CUDNN_ATTR_ENGINE_GLOBAL_INDEX), std::move(knobs));
}

std::vector<Backend> graph_of(const Problem& problem, const Target& target) {
  if (problem.op != Op::kGraph) return build_graph(convolution_descriptors(problem), target);
  const Graph& graph = *problem.graph;
  return graph.descriptors.empty() ? load_graph(graph.plan_json, target)
                                   : build_graph(graph.descriptors, target);
}

class GraphReplay : public Replay {
 public:
  GraphReplay(const Problem& problem, const Target& target)
      : target_(target), graph_(graph_of(problem, target)) {}

  Listing list() override {
    Listing listing;
    // INSTANT is the name that mode A has in every version.
    add_heuristic(CUDNN_HEUR_MODE_INSTANT, listing.heuristic);
    add_heuristic(CUDNN_HEUR_MODE_B, listing.heuristic);
    add_heuristic(CUDNN_HEUR_MODE_FALLBACK, listing.fallback);
    const int64_t count = graph_.back().value(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT);
    for (int64_t number = 0; number < count; ++number) {
      const KnownEngine& known = engine(number);
      if (!known.outcome.ok()) continue;
      listing.engines.push_back({number, knob_ranges_of(known.descriptor), known.notes});
    }
    return listing;
  }

  Executable prepare(const Choice& choice) override {
    if (choice.api != Api::kGraph)
      return {{{Status::kUnsupported, "not a choice of the graph API"}}};
    KnownEngine& known = engine(choice.number);
    if (!known.outcome.ok()) return {{known.outcome, std::nullopt, known.notes}};
    if (known.cannot_compile) return {{lack_of_compiler(), std::nullopt, known.notes}};
    const Backend config(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    if (const cudnnStatus_t status = configure(config, known.descriptor, choice.knobs)) {
      return refusal(status, known);
    }
    const Backend plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    target_.set_handle(plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    target_.set_description(plan, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    if (const cudnnStatus_t status = plan.try_finalize()) return refusal(status, known);
    return {{{}, plan.value(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE), known.notes},
            [this, config, plan](const Arguments& arguments) { execute(plan, arguments); }};
  }

 private:
  struct KnownEngine {
    Backend descriptor{CUDNN_BACKEND_ENGINE_DESCRIPTOR};
    Outcome outcome;
    Notes notes;
    bool cannot_compile = false;  // Finding that out again would take milliseconds a choice.
  };

  Outcome lack_of_compiler() const {
    if (target_.handle) return {Status::kUnsupported, "cuDNN finds no NVRTC to compile it with"};
    return {Status::kNeedsGpu, "it is compiled at run time"};
  }

  Executable refusal(cudnnStatus_t status, KnownEngine& known) const {
    Plan plan{outcome_of(status, Status::kUnsupported), std::nullopt, known.notes};
    if (plan.outcome.reason.ends_with("PREREQUISITE_MISSING")) {
      known.cannot_compile = known.notes.compiles_at_run_time;
      plan.notes.compiles_at_run_time = true;
      plan.outcome = lack_of_compiler();
    }
    return {plan};
  }

  KnownEngine& engine(int64_t number) {
    if (const auto found = engines_.find(number); found != engines_.end()) return found->second;
    KnownEngine known;
    const Backend& engine = known.descriptor;
    engine.set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph_.back());
    cudnnStatus_t status =
        engine.try_set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &number);
    target_.set_description(engine, CUDNN_ATTR_ENGINE_DEVICEPROP);
    if (status == CUDNN_STATUS_SUCCESS) status = engine.try_finalize();
    known.outcome = outcome_of(status, Status::kUnsupported);
    if (known.outcome.ok()) known.notes = notes_of(engine);
    return engines_.emplace(number, std::move(known)).first->second;
  }

  const Backend& descriptor_of(const Knob& knob) {
    if (const auto found = knobs_.find(knob); found != knobs_.end()) return found->second;
    const Backend descriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
    descriptor.set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &knob.type);
    descriptor.set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, knob.value);
    descriptor.finalize("setting a knob");
    return knobs_.emplace(knob, descriptor).first->second;
  }

  cudnnStatus_t configure(const Backend& config, const Backend& engine,
                          const std::vector<Knob>& knobs) {
    config.set(CUDNN_ATTR_ENGINECFG_ENGINE, engine);
    if (!knobs.empty()) {
      std::vector<cudnnBackendDescriptor_t> raws;
      raws.reserve(knobs.size());
      for (const Knob& knob : knobs) raws.push_back(descriptor_of(knob).raw());
      const cudnnStatus_t status =
          config.try_set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                         std::ssize(raws), raws.data());
      if (status != CUDNN_STATUS_SUCCESS) return status;
    }
    return config.try_finalize();
  }

  void add_heuristic(cudnnBackendHeurMode_t mode, std::vector<Choice>& choices) const try {
    const Backend heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_.back());
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
    target_.set_description(heuristic, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    heuristic.finalize("asking the heuristic");
    const int64_t count =
        heuristic.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
    for (const Backend& config : heuristic.children(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                    CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count)) {
      Choice choice = choice_of(config);
      if (std::ranges::count(choices, choice) == 0) choices.push_back(std::move(choice));
    }
  } catch (const Failure&) {
    // Not every version has every mode, nor every mode an answer for every graph.
    return;
  }

  void execute(const Backend& plan, const Arguments& arguments) {
    if (!pack_ || packed_ != arguments) {
      std::vector<int64_t> ids;
      std::vector<void*> pointers;
      for (const auto& [id, pointer] : arguments.pointers) {
        ids.push_back(id);
        pointers.push_back(pointer);
      }
      const Backend pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
      pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(pointers),
               pointers.data());
      pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, std::ssize(ids), ids.data());
      pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &arguments.workspace);
      pack.finalize("binding the buffers");
      pack_ = pack;
      packed_ = arguments;
    }
    require(CUDNN_API(cudnnBackendExecute)(target_.handle, plan.raw(), pack_->raw()), "executing",
            Status::kFailed);
  }

  const Target& target_;
  std::vector<Backend> graph_;
  std::map<int64_t, KnownEngine> engines_;
  std::map<Knob, Backend> knobs_;
  std::optional<Backend> pack_;
  Arguments packed_;
};

}  // namespace

std::unique_ptr<Replay> replay_graph(const Problem& problem, const Target& target) {
  return std::make_unique<GraphReplay>(problem, target);
}

}  // namespace cudnntrace::device

#include "shim/sites.h"

#include "shim/models.h"
#include "shim/thread_state.h"
#include "shim/tuning.h"

namespace cudnntrace::shim {

uint32_t define_site(Recorder& recorder, const Subject& subject, const Occasion& occasion,
                     const std::optional<Choice>& choice, std::optional<int64_t> workspace_bytes) {
  trace::Site site{.model = *occasion.model,
                   .choice = choice,
                   .workspace_bytes = workspace_bytes,
                   .status = occasion.status,
                   .captured = occasion.captured != 0,
                   .device = occasion.device->number,
                   .stream = reinterpret_cast<uintptr_t>(occasion.stream)};
  if (const TuningEntry* entry = choice ? tuning_entry_for(subject.problem) : nullptr) {
    site.tuning_line = entry->line;
    site.is_tuned = follows(*entry, subject.problem, *choice);
  }
  return recorder.define(std::move(site), subject.encoded, occasion.device->environment);
}

void record_preparation(const Subject& subject, const Device& device,
                        trace::Preparation preparation, int64_t start, int64_t end) {
  if (!is_recording()) return;
  Recorder& recorder = this_thread().recorder;
  preparation.site = define_site(recorder, subject, {&current_model(), &device}, {}, {});
  preparation.duration_ns = end - start;
  recorder.write({.preparation = std::move(preparation)}, start);
}

}  // namespace cudnntrace::shim

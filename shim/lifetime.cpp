// What happens when the shim is loaded, when its host forks, and when the host exits.
#include <pthread.h>

#include <cerrno>
#include <string>

#include "shim/guest.h"
#include "shim/loaded_objects.h"
#include "shim/messages.h"
#include "shim/recorder.h"
#include "shim/settings.h"
#include "shim/thread_state.h"

namespace cudnntrace::shim {
namespace {

// From the format of cuDNN's log.
constexpr std::string_view kCudnnFingerprint = "GPU=%d; Handle=%p; StreamId=%p";

void after_fork_in_child() {
  process_mutex().unlock();
  fenced([] {
    forget_parents_threads();
    forget_parents_trace();
  });
}

void explain(std::string_view kind, const std::string& reason) {
  const std::string text = std::string(program_invocation_short_name) + ": " + reason;
  inform("nothing was recorded in " + text);
  leave_note(kind, text);
}

void explain_empty_trace() {
  for (const LoadedObject& object : loaded_objects()) {
    if (object.is_part_of_cudnn() || has_begun_trace()) {
      return explain("idle", "cuDNN was loaded and ran no convolution");
    }
  }
  if (const auto holder = object_holding(kCudnnFingerprint)) {
    return explain("static", "cuDNN is linked statically into " +
                                 (holder->path.empty() ? "the program" : holder->path) +
                                 ", where no preload reaches it; its own log can be analyzed");
  }
  explain("absent", "cuDNN was never loaded");
}

__attribute__((constructor)) void on_load() {
  fenced([] {
    remember_start_folder();
    start_clock();
    pthread_atfork([] { process_mutex().lock(); }, [] { process_mutex().unlock(); },
                   after_fork_in_child);
  });
}

__attribute__((destructor)) void on_unload() {
  fenced([] {
    const bool records = switch_setting("CUDNNTRACE_RECORD").value_or(true);
    if (records && is_trace_empty() && (is_verbose() || wants_notes())) explain_empty_trace();
  });
}

}  // namespace
}  // namespace cudnntrace::shim

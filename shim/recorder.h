// Turns one thread's events into records of the process's trace.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proto/trace.h"
#include "shim/trace_file.h"

namespace cudnntrace::shim {

// Nanoseconds on the monotonic clock.
int64_t now();

// False with CUDNNTRACE_RECORD=0, and after the trace could not be written.
bool is_recording();

// The trace is made at the first record. When it cannot be written there is one warning, and
// nothing more is recorded. One thread uses a recorder at a time.
class Recorder {
 public:
  // Fills in the site's problem and environment, which are encoded. Writes only what is new.
  uint32_t define(trace::Site site, std::string_view problem, std::string_view environment);

  void call(uint32_t site, int64_t time, bool same_pack);
  // A step alone makes no trace: it waits until there is one.
  void step(const trace::Model& model);
  void write(trace::Record record, int64_t time);
  void write(const trace::Record& record);

  // The next record may be another thread's.
  void change_hands() { has_named_thread_ = false; }

 private:
  uint32_t define(trace::Record::Field field, std::string_view message);
  uint64_t advance_to(int64_t time);
  bool make_room(size_t bytes);
  void write_waiting_steps();
  void append(std::string_view bytes);

  Chunk chunk_;
  size_t bytes_reserved_ = 0;
  bool has_named_thread_ = false;
  int64_t time_ = 0;  // Of the last timed record.
};

// Whether this process has made a trace, or has failed to.
bool has_begun_trace();
// Whether no call was recorded, and no warning has said why.
bool is_trace_empty();

void start_clock();
// In the child of a fork: the next record begins a new trace. No recorder of
// the parent's may be used again.
void forget_parents_trace();

}  // namespace cudnntrace::shim

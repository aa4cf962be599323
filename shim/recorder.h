// Turns one thread's events into records of the process's trace.
#pragma once

#include <algorithm>
#include <cstdint>
#include <protozero/varint.hpp>
#include <string>
#include <string_view>

#include "proto/framing.h"
#include "proto/trace.h"
#include "shim/chunk.h"
#include "shim/clock.h"

namespace cudnntrace::shim {

// False with CUDNNTRACE_RECORD=0, and after the trace could not be written.
bool is_recording();

// The trace is made at the first record. When it cannot be written there is one warning, and
// nothing more is recorded. One thread uses a recorder at a time.
class Recorder {
 public:
  // Fills in the site's problem and environment, which are encoded. Writes only what is new.
  uint32_t define(trace::Site site, std::string_view problem, std::string_view environment);

  void call(uint32_t site, int64_t time, bool same_pack);
  // The same where it takes only stores to memory; else false.
  bool try_call(uint32_t site, int64_t time, bool same_pack) {
    if (!has_named_thread_ || !chunk_.mapping || !chunk_.has_room_for(kShortRecordBytes))
        [[unlikely]] {
      return false;
    }
    ShortRecord record = call_record(site, time, same_pack);
    chunk_.append(record);
    return true;
  }
  void prefetch() const { __builtin_prefetch(chunk_.mapping ? chunk_.position() : nullptr, 1); }

  // A step alone makes no trace: it waits until there is one.
  void step(const trace::Model& model);
  void write(trace::Record record, int64_t time);
  void write(const trace::Record& record);

  // The next record may be another thread's.
  void change_hands() { has_named_thread_ = false; }

 private:
  static char* put_field(char* at, trace::Record::Field field, uint64_t value) {
    *at++ = static_cast<char>(field << 3);
    return at + protozero::add_varint_to_buffer(at, value);
  }

  ShortRecord call_record(uint32_t site, int64_t time, bool same_pack) {
    ShortRecord record{{kRecordField << 3 | 2}};
    char* end = put_field(record.bytes + 2, trace::Record::kCall, site);
    end = put_field(end, trace::Record::kAfterNs, advance_to(time));
    if (same_pack) [[unlikely]] {
      end = put_field(end, trace::Record::kSamePack, 1);
    }
    record.size = end - record.bytes;
    record.bytes[1] = static_cast<char>(record.size - 2);
    return record;
  }

  uint64_t advance_to(int64_t time) {
    const int64_t elapsed = std::max<int64_t>(time - time_, 0);
    time_ += elapsed;
    return elapsed;
  }

  uint32_t define(trace::Record::Field field, std::string_view message);
  bool make_room(size_t bytes);
  void write_waiting_steps();
  void append(std::string_view bytes);

  Chunk chunk_;
  int64_t time_ = 0;             // Of the last timed record.
  uint32_t bytes_reserved_ = 0;  // As far as it matters for the next chunk's size.
  bool has_named_thread_ = false;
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

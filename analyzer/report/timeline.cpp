#include "analyzer/report/timeline.h"

#include <fmt/core.h>

#include <algorithm>
#include <ostream>

#include "analyzer/report/json_values.h"
#include "proto/spec.h"

namespace cudnntrace {
namespace {

constexpr const char* kOpening = R"({"displayTimeUnit":"ns","traceEvents":[)";

// A trace knows when the host made a call, and not how long the GPU took. Calls get a token width.
constexpr int64_t kCallWidthNs = 1000;
// Viewers drop events before zero, and a later input may have started before the first one.
constexpr int64_t kDayNs = 86'400'000'000'000;
// Keeps sums of untrusted times from overflowing.
constexpr int64_t kLatestNs = INT64_MAX / 4;

int64_t bounded(int64_t nanoseconds) { return std::clamp<int64_t>(nanoseconds, 0, kLatestNs); }

std::string microseconds(int64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

std::string process_name(const Source& source) {
  std::string name = source.rank ? fmt::format("rank {}, ", *source.rank) : "";
  if (source.process == 0) return name + source.path;
  return name +
         fmt::format("{}{}pid {}", source.host, source.host.empty() ? "" : " ", source.process);
}

}  // namespace

void TimelineWriter::begin(const Source& source) {
  source_ = source;
  ++process_;
  offset_ns_ = 0;
  if (source.start_unix_ns) {
    const int64_t start = bounded(*source.start_unix_ns);
    if (!origin_unix_ns_) origin_unix_ns_ = start - kDayNs;
    offset_ns_ = bounded(start - *origin_unix_ns_);
  }
  untimed_ns_ = 0;
  first_ns_.reset();
  sites_.clear();
  tracks_.clear();
  steps_.clear();
}

void TimelineWriter::site(uint32_t number, const Site& site) {
  SiteText text{json_string(to_short_spec(site.problem)), json_string(to_spec(site.problem))};
  text.arguments = fmt::format(
      R"("model":{},"choice":{},"workspace_bytes":{},"device":{},"stream":"{:#x}"{}{})",
      json_string(site.model.name), site.choice ? json_string(to_string(*site.choice)) : "null",
      site.workspace_bytes ? std::to_string(*site.workspace_bytes) : "null", site.device,
      site.stream, site.captured ? R"(,"captured":true)" : "",
      site.status != 0 ? fmt::format(R"(,"status":{})", site.status) : "");
  sites_.resize(std::max<size_t>(sites_.size(), number + size_t{1}));
  sites_[number] = std::move(text);
}

void TimelineWriter::call(const Call& call) {
  const SiteText& site = sites_.at(call.site);
  // The name's opening quote makes way for the prefix.
  slice(call.is_trial ? "\"trial: " + site.name.substr(1) : site.name,
        call.is_trial ? "trial" : "call", track(call.thread), clock(call.time_ns), kCallWidthNs,
        site.arguments);
}

void TimelineWriter::preparation(const Preparation& preparation) {
  constexpr const char* kNames[] = {R"("heuristics")", R"("plan building")", R"("find")"};
  slice(
      kNames[static_cast<int>(preparation.kind)], "preparation", track(preparation.thread),
      clock(preparation.time_ns), bounded(preparation.duration_ns),
      fmt::format(R"("spec":{},"count":{})", sites_.at(preparation.site).spec, preparation.count));
}

// A mark ends a step, which began at the mark before it or at the source's first event.
void TimelineWriter::step(const ModelName& model, int64_t, std::optional<int64_t> time_ns) {
  const int64_t now = clock(time_ns);
  Steps& steps = steps_[model.name];
  const int64_t start = std::min(steps.count == 0 ? *first_ns_ : steps.last_ns, now);
  slice(fmt::format(R"("step {}")", ++steps.count), "step", track(std::nullopt), start, now - start,
        R"("model":)" + json_string(model.name));
  steps.last_ns = now;
}

void TimelineWriter::finish() { out_ << (wrote_event_ ? "" : kOpening) << "\n]}\n"; }

// Events of an input with no times are spaced evenly, in their order.
int64_t TimelineWriter::clock(std::optional<int64_t> time_ns) {
  if (!time_ns) untimed_ns_ += 2 * kCallWidthNs;
  const int64_t now = offset_ns_ + bounded(time_ns.value_or(untimed_ns_));
  if (!first_ns_) first_ns_ = now;
  return now;
}

// Processes and threads are numbered anew, since their ids repeat across hosts.
int TimelineWriter::track(std::optional<int64_t> thread) {
  if (tracks_.empty()) {
    event(fmt::format(R"("ph":"M","name":"process_name","pid":{},"args":{{"name":{}}})", process_,
                      json_string(process_name(source_))));
  }
  const auto [place, is_new] = tracks_.emplace(thread, static_cast<int>(tracks_.size()) + 1);
  if (is_new) {
    event(fmt::format(R"("ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":"{}"}})",
                      process_, place->second,
                      thread ? fmt::format("thread {}", *thread) : "steps"));
  }
  return place->second;
}

void TimelineWriter::slice(const std::string& name, const char* category, int track,
                           int64_t start_ns, int64_t duration_ns, const std::string& arguments) {
  event(fmt::format(R"("ph":"X","name":{},"cat":"{}","pid":{},"tid":{},"ts":{},"dur":{},)"
                    R"("args":{{{}}})",
                    name, category, process_, track, microseconds(start_ns),
                    microseconds(duration_ns), arguments));
}

void TimelineWriter::event(const std::string& members) {
  out_ << (wrote_event_ ? "," : kOpening) << "\n{" << members << '}';
  wrote_event_ = true;
}

}  // namespace cudnntrace

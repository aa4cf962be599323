// The inputs' events as Chrome trace JSON, which Perfetto opens.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/input/sink.h"

namespace cudnntrace {

// Writes each event as it arrives, so memory does not grow with the calls.
class TimelineWriter : public Sink {
 public:
  explicit TimelineWriter(std::ostream& out) : out_(out) {}

  void begin(const Source& source) override;
  void site(uint32_t number, const Site& site) override;
  void call(const Call& call) override;
  void preparation(const Preparation& preparation) override;
  void step(const ModelName& model, int64_t thread, std::optional<int64_t> time_ns) override;
  void tuning(const TuningOutcome&) override {}
  void explain_empty(const std::string&) override {}

  // Ends the document.
  void finish();

 private:
  // All as JSON.
  struct SiteText {
    std::string name, spec, arguments;
  };

  struct Steps {
    int64_t count = 0;
    int64_t last_ns = 0;
  };

  int64_t clock(std::optional<int64_t> time_ns);
  int track(std::optional<int64_t> thread);
  void slice(const std::string& name, const char* category, int track, int64_t start_ns,
             int64_t duration_ns, const std::string& arguments);
  void event(const std::string& members);

  std::ostream& out_;
  bool wrote_event_ = false;
  std::optional<int64_t> origin_unix_ns_;

  // Of the current source.
  Source source_;
  int process_ = 0;
  int64_t offset_ns_ = 0;
  int64_t untimed_ns_ = 0;
  std::optional<int64_t> first_ns_;
  std::vector<SiteText> sites_;
  std::map<std::optional<int64_t>, int> tracks_;  // No thread: the track of the steps.
  std::map<std::string, Steps> steps_;
};

}  // namespace cudnntrace

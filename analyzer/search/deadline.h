#pragma once

#include <chrono>
#include <limits>

namespace cudnntrace {

inline double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// A moment of wall time; by default one that never comes.
class Deadline {
 public:
  Deadline() = default;
  explicit Deadline(double seconds_from_now) : moment_(steady_seconds() + seconds_from_now) {}

  double seconds_left() const { return moment_ - steady_seconds(); }
  bool has_passed() const { return seconds_left() <= 0; }

 private:
  double moment_ = std::numeric_limits<double>::infinity();
};

}  // namespace cudnntrace

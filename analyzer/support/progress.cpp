#include "analyzer/support/progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analyzer/support/console.h"

namespace cudnntrace {
namespace {

constexpr int64_t kBarWidth = 20;
constexpr double kSecondsBetweenBars = 0.25;
constexpr double kSecondsBetweenLines = 30;

}  // namespace

std::string progress_line(const std::string& label, int64_t done, int64_t total,
                          double seconds_left) {
  const int64_t filled = kBarWidth * done / std::max<int64_t>(total, 1);
  std::string line = fmt::format("{} [{}{}] {}/{}", label, std::string(filled, '#'),
                                 std::string(kBarWidth - filled, '-'), done, total);
  if (!std::isfinite(seconds_left) || seconds_left <= 0) return line;
  const int64_t seconds = std::llround(std::ceil(seconds_left));
  return fmt::format("{}, {}:{:02} left", line, seconds / 60, seconds % 60);
}

ProgressBar::ProgressBar(std::string label, int64_t total, double most_seconds)
    : label_(std::move(label)),
      total_(total),
      most_seconds_(most_seconds),
      on_terminal_(is_terminal(stderr)),
      next_shown_(on_terminal_ ? kSecondsBetweenBars : kSecondsBetweenLines) {}

ProgressBar::~ProgressBar() { show_status(""); }

void ProgressBar::advance() {
  {
    const std::lock_guard lock(mutex_);
    ++done_;
  }
  refresh();
}

void ProgressBar::refresh() {
  const std::lock_guard lock(mutex_);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  if (elapsed.count() < next_shown_) return;
  next_shown_ = elapsed.count() + (on_terminal_ ? kSecondsBetweenBars : kSecondsBetweenLines);
  double left = most_seconds_ - elapsed.count();
  if (done_ > 0) left = std::min(left, elapsed.count() / done_ * (total_ - done_));
  (on_terminal_ ? show_status : note)(progress_line(label_, done_, total_, left));
}

}  // namespace cudnntrace

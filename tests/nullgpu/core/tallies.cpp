#include "tests/nullgpu/core/tallies.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace nullgpu {

void tally(std::string_view kind, std::string_view problem, std::string_view choice, double us) {
  static const int file = [] {
    const char* path = std::getenv("NULLGPU_COUNTS");
    return path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644) : -1;
  }();
  if (file < 0) return;
  std::string line = std::to_string(getpid());
  for (const std::string_view field : {kind, problem, choice}) line.append("\t").append(field);
  line += us == 0 ? "\t0\n" : "\t" + std::to_string(us) + "\n";
  if (write(file, line.data(), line.size()) < 0) std::perror("nullgpu: NULLGPU_COUNTS");
}

void report_misuse(std::string_view message) {
  tally("misuse", message);
  std::fprintf(stderr, "nullgpu: %.*s\n", static_cast<int>(message.size()), message.data());
}

}  // namespace nullgpu

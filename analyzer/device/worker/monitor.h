// What NVML says of a GPU's clocks and users. Without NVML it knows of neither.
#pragma once

#include <optional>
#include <string>

namespace cudnntrace::device {

class Monitor {
 public:
  explicit Monitor(const std::string& pci_bus_id);

  // Heat or the power limit holds the clocks down just now.
  bool throttled() const;
  // Compute processes other than this analysis's workers.
  std::optional<int> other_users() const;

 private:
  // CUDA's packages for pip have no nvml.h, so these follow the NVML reference manual.
  struct Process {
    unsigned pid;
    unsigned long long used_memory;
    unsigned gpu_instance, compute_instance;
  };

  void* device_ = nullptr;
  int (*read_reasons_)(void* device, unsigned long long* reasons) = nullptr;
  int (*list_processes_)(void* device, unsigned* count, Process* processes) = nullptr;
};

}  // namespace cudnntrace::device

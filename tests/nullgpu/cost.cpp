// nullgpu-cost: for each line "SPEC -> CHOICE" of standard input, prints the microseconds that the
// script in NULLGPU_SCRIPT gives it, with a cold cache and no noise.
#include <cstdio>
#include <iostream>

#include "tests/nullgpu/core/costs.h"

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    try {
      const size_t arrow = line.find(" -> ");
      if (arrow == std::string::npos) throw std::invalid_argument("no ' -> '");
      const nullgpu::Problem problem = nullgpu::parse_problem(line.substr(0, arrow));
      const nullgpu::Choice choice = nullgpu::parse_choice(line.substr(arrow + 4));
      std::printf("%.6f\n", nullgpu::behaviour_of(problem, choice).us);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "nullgpu-cost: %s: %s\n", line.c_str(), error.what());
      return 2;
    }
  }
}

#pragma once

#include <stdexcept>

namespace cudnntrace {

// Bad usage or bad input. The message is one line that names the cause; the exit status is 2.
struct UserError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace cudnntrace

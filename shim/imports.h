// What the loader has bound a library's references to.
#pragma once

#include <string_view>
#include <vector>

#include "shim/loaded_objects.h"

namespace cudnntrace::shim {

struct Import {
  const char* name;
  void* address;  // Inside the library itself, for a function that is bound at its first call.
};

// Those whose names begin with `prefix`. The object must be held open.
std::vector<Import> imports_of(const LoadedObject& object, std::string_view prefix);

}  // namespace cudnntrace::shim

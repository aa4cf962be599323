#include "analyzer/search/analysis.h"

namespace cudnntrace {

std::string to_string(Level level) {
  switch (level) {
    case Level::kTraced:
      return "traced";
    case Level::kPlanned:
      return "planned";
    case Level::kMeasured:
      return "measured";
  }
  return "unknown";
}

std::string to_string(Origin origin) {
  switch (origin) {
    case Origin::kTrace:
      return "trace";
    case Origin::kHeuristic:
      return "heuristic";
    case Origin::kFallback:
      return "fallback";
    case Origin::kEngines:
      return "engines";
    case Origin::kDeep:
      return "deep";
    case Origin::kPin:
      return "pin";
  }
  return "unknown";
}

std::string to_string(Depth depth) {
  switch (depth) {
    case Depth::kSelected:
      return "selected";
    case Depth::kHeuristics:
      return "heuristics";
    case Depth::kEngines:
      return "engines";
    case Depth::kDeep:
      return "deep";
  }
  return "unknown";
}

}  // namespace cudnntrace

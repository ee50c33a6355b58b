#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/time.h"

namespace stepwatch {

/// How one host's clock differs from the reference.
struct ClockOffset {
  /// Empty if unknown.
  std::string host;
  std::vector<Rank> ranks;
  /// How far it is ahead. Empty if no collective ties it to the reference.
  std::optional<Nanos> ahead;
  /// How many collectives that rests on, and how far half of them are from it at most.
  std::int64_t collectives = 0;
  Nanos scatter = 0;
};

}  // namespace stepwatch

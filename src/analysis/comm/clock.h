#pragma once

#include <cstdint>
#include <vector>

#include "base/time.h"

namespace stepwatch {

/// How a clock differs from the first of those that matches tie it to.
struct Clock {
  /// At `time` by this clock, it was so far `ahead`. Clocks drift, so a long capture has several.
  struct Reading {
    Nanos time = 0;
    Nanos ahead = 0;
  };

  /// The index of that first clock.
  std::uint32_t reference = 0;
  std::vector<Reading> readings;
  /// How many matches they rest on, and how far half of those are from them at most.
  std::int64_t matches = 0;
  Nanos scatter = 0;

  Nanos ahead_at(Nanos time) const;
  /// By the reference.
  Nanos align(Nanos time) const { return clamp_time(time - ahead_at(time)); }
};

/// How far apart two aligned times can be that are in truth the same.
inline double tolerance(const Clock& a, const Clock& b) {
  return 100'000 + 4 * (static_cast<double>(a.scatter) + static_cast<double>(b.scatter));
}

}  // namespace stepwatch

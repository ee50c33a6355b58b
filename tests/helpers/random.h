#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "base/time.h"

namespace stepwatch {

/// The same numbers for the same seed, with any standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  /// From 0 to `bound - 1`.
  std::int64_t below(std::uint64_t bound) { return static_cast<std::int64_t>(engine_() % bound); }

  /// Within [0, 100], where overlaps, shared ends and empty intervals are all common.
  Interval interval() {
    const Nanos start = below(70);
    return {start, start + below(31)};
  }

 private:
  std::mt19937_64 engine_;
};

/// The slow way to measure a union of intervals within [0, 100].
inline Nanos count_covered(const std::vector<Interval>& intervals) {
  Nanos covered = 0;
  for (Nanos time = 0; time < 100; ++time) {
    bool is_covered = false;
    for (const Interval& interval : intervals) is_covered |= interval.contains(time);
    covered += is_covered ? 1 : 0;
  }
  return covered;
}

}  // namespace stepwatch

#pragma once

#include <span>
#include <vector>

#include "base/time.h"

namespace stepwatch {

/// The time that at least one of `intervals` covers. Sorts them.
Nanos union_length(std::span<Interval> intervals);

/// The union of some intervals, for many questions about it.
class IntervalSet {
 public:
  explicit IntervalSet(std::vector<Interval> intervals);

  Nanos length() const { return covered_before_.back(); }
  /// How much of `other` the union covers.
  Nanos overlap(Interval other) const {
    return covered_until(other.end) - covered_until(other.start);
  }
  Nanos overlap(const IntervalSet& other) const;

 private:
  Nanos covered_until(Nanos time) const;

  std::vector<Interval> pieces_;       // Disjoint, and in order.
  std::vector<Nanos> covered_before_;  // Each piece, and then the end.
};

}  // namespace stepwatch

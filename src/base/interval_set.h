#pragma once

#include <optional>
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

  /// Disjoint, and in order.
  std::span<const Interval> pieces() const { return pieces_; }
  /// Those that have some time in common with `other`.
  std::span<const Interval> pieces_in(Interval other) const;
  std::optional<Interval> piece_at(Nanos time) const;
  /// The gap that has `time`, or else the one before it.
  Interval gap_around(Nanos time) const;
  /// The parts of `other` that the union leaves uncovered.
  std::vector<Interval> gaps_in(Interval other) const;

 private:
  Nanos covered_until(Nanos time) const;

  std::vector<Interval> pieces_;
  std::vector<Nanos> covered_before_;  // Each piece, and then the end.
};

}  // namespace stepwatch

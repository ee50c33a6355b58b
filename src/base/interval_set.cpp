#include "base/interval_set.h"

#include <algorithm>

namespace stepwatch {

Nanos union_length(std::span<Interval> intervals) {
  if (!std::ranges::is_sorted(intervals, {}, &Interval::start)) {
    std::ranges::sort(intervals, {}, &Interval::start);
  }
  Nanos length = 0;
  Nanos covered_until = -kMaxTime;
  for (const Interval& interval : intervals) {
    if (interval.end <= covered_until) continue;
    length += interval.end - std::max(interval.start, covered_until);
    covered_until = interval.end;
  }
  return length;
}

IntervalSet::IntervalSet(std::vector<Interval> intervals) : covered_before_{0} {
  std::ranges::sort(intervals);
  for (const Interval& interval : intervals) {
    if (!pieces_.empty() && interval.start <= pieces_.back().end) {
      pieces_.back() = hull(pieces_.back(), interval);
    } else {
      pieces_.push_back(interval);
    }
  }
  for (const Interval& piece : pieces_) covered_before_.push_back(length() + piece.length());
}

Nanos IntervalSet::covered_until(Nanos time) const {
  const auto piece = std::ranges::upper_bound(pieces_, time, {}, &Interval::end);
  const Nanos whole_pieces = covered_before_[piece - pieces_.begin()];
  return piece != pieces_.end() && piece->start < time ? whole_pieces + (time - piece->start)
                                                       : whole_pieces;
}

Nanos IntervalSet::overlap(const IntervalSet& other) const {
  Nanos shared = 0;
  for (const Interval& piece : other.pieces_) shared += overlap(piece);
  return shared;
}

}  // namespace stepwatch

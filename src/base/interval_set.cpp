#include "base/interval_set.h"

#include <algorithm>

namespace stepwatch {
namespace {

/// Long lists are mostly a few that are in order, one after another, at which quicksort is slow.
void sort_by_start(std::span<Interval> intervals) {
  constexpr std::size_t kLongList = 256;
  const auto is_earlier = [](Interval a, Interval b) { return a.start < b.start; };
  if (std::ranges::is_sorted(intervals, is_earlier)) return;
  if (intervals.size() < kLongList) {
    std::ranges::sort(intervals, is_earlier);
  } else {
    std::ranges::stable_sort(intervals, is_earlier);
  }
}

}  // namespace

Nanos union_length(std::span<Interval> intervals) {
  sort_by_start(intervals);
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
  sort_by_start(intervals);
  for (const Interval& interval : intervals) {
    if (!pieces_.empty() && interval.start <= pieces_.back().end) {
      pieces_.back() = hull(pieces_.back(), interval);
    } else {
      pieces_.push_back(interval);
    }
  }
  covered_before_.reserve(pieces_.size() + 1);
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

std::span<const Interval> IntervalSet::pieces_in(Interval other) const {
  const auto first = std::ranges::upper_bound(pieces_, other.start, {}, &Interval::end);
  return {first, std::ranges::lower_bound(first, pieces_.end(), other.end, {}, &Interval::start)};
}

std::optional<Interval> IntervalSet::piece_at(Nanos time) const {
  const std::span<const Interval> found = pieces_in({time, time + 1});
  return found.empty() ? std::nullopt : std::optional(found.front());
}

Interval IntervalSet::gap_around(Nanos time) const {
  const auto next = std::ranges::upper_bound(pieces_, time, {}, &Interval::end);
  const Nanos start = next != pieces_.begin() ? next[-1].end : -kMaxTime;
  return {start, next != pieces_.end() ? next->start : kMaxTime};
}

std::vector<Interval> IntervalSet::gaps_in(Interval other) const {
  std::vector<Interval> gaps;
  for (const Interval piece : pieces_in(other)) {
    if (piece.start > other.start) gaps.push_back({other.start, piece.start});
    other.start = piece.end;
  }
  if (other.start < other.end) gaps.push_back(other);
  return gaps;
}

}  // namespace stepwatch

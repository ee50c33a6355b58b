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

}  // namespace stepwatch

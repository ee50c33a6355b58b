#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <vector>

#include "base/time.h"

namespace stepwatch {

/// Viewers drop a span that overlaps another on its track only in part. This spreads spans over
/// lanes in each of which they nest. It needs the fewest if they come in the order of their ends.
class Lanes {
 public:
  static constexpr std::size_t kMostLanes = 256;

  /// Once all lanes are in use, the last takes whatever fits no other.
  std::size_t place(Interval span) {
    for (std::size_t lane = 0; lane + 1 < kMostLanes; ++lane) {
      if (lane == lanes_.size()) lanes_.emplace_back();
      if (add_to(lanes_[lane], span)) return lane;
    }
    return kMostLanes - 1;
  }

 private:
  /// The spans that lie in no other, in order.
  using Lane = std::deque<Interval>;

  static bool add_to(Lane& lane, Interval span) {
    constexpr std::size_t kMostRemembered = std::size_t{1} << 16;
    if (!lane.empty() && lane.back().end > span.start) {
      const auto first = std::ranges::upper_bound(lane, span.start, {}, &Interval::end);
      if (first->start < span.start || lane.back().end > span.end) return false;
      lane.erase(first, lane.end());
    }
    lane.push_back(span);
    if (lane.size() > kMostRemembered) {
      lane[1].start = lane[0].start;
      lane.pop_front();
    }
    return true;
  }

  std::vector<Lane> lanes_;
};

}  // namespace stepwatch

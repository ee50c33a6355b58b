#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/time.h"

namespace stepwatch {

/// Tells which of some spans is the innermost at any time: of those that are open, the one that
/// began last.
class Innermost {
 public:
  /// Of two with equal bounds, the one given first is the outer.
  explicit Innermost(std::span<const Interval> spans);

  /// An index into the spans.
  using Index = std::optional<std::uint32_t>;

  /// Cuts `time` where the answer changes, and calls `visit(piece, index)` for each piece in turn.
  void split(Interval time, auto visit) const {
    auto next = std::ranges::upper_bound(changes_, time.start, {}, &Change::time);
    for (Nanos now = time.start; now < time.end;) {
      const Index span = next != changes_.begin() ? std::prev(next)->span : std::nullopt;
      const Nanos end = next != changes_.end() ? std::min((next++)->time, time.end) : time.end;
      if (end > now) visit(Interval{now, end}, span);
      now = end;
    }
  }

 private:
  struct Change {
    Nanos time = 0;
    Index span;
  };

  std::vector<Change> changes_;
};

}  // namespace stepwatch

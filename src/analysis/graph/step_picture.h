#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analysis/graph/timeline.h"

namespace stepwatch {

/// One step of some ranks on a common clock, small enough to draw. Times count from its start.
struct StepPicture {
  struct Lane {
    Rank rank = 0;
    Interval window;
    /// In the rest of the window the rank waits, or its data is on the way.
    std::vector<Interval> work;
    std::vector<Interval> transfers;
  };
  struct Stretch {
    Rank rank = 0;
    Interval time;
  };

  /// Empty in a capture without steps.
  std::optional<StepId> step;
  Nanos length = 0;
  /// In the order of their ranks. Those on the critical path come before any other is left out.
  std::vector<Lane> lanes;
  /// What the step's end waited for, and that in turn, in the order of time.
  std::vector<Stretch> critical_path;
};

/// `wanted` ranks are shown if there is room. Empty if no graph can be made of the round.
std::optional<StepPicture> picture_of(const Timeline& timeline, std::size_t round,
                                      std::span<const Rank> wanted);

}  // namespace stepwatch

#pragma once

#include <vector>

#include "analysis/comm/clock_offset.h"
#include "analysis/comm/collective.h"
#include "model/profile.h"

namespace stepwatch {

/// The collectives of one capture.
struct CollectiveTimes {
  Rank rank = 0;
  Origin origin;
  std::vector<CollectiveKind> kinds;
  std::vector<Collective> collectives;
};

/// Finds how the clocks of hosts differ, from the collectives that they share: whoever arrives
/// last, the members of one end together. A rank whose host is unknown has a clock of its own. The
/// first clock, that of the lowest rank, is the reference.
std::vector<ClockOffset> align_clocks(std::vector<CollectiveTimes> captures);

}  // namespace stepwatch

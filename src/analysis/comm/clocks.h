#pragma once

#include <vector>

#include "analysis/comm/clock_offset.h"
#include "analysis/comm/pair_clocks.h"

namespace stepwatch {

/// Each rank's clock against the lowest rank that it is tied to. That goes along a spanning tree,
/// which takes messages only where no collective will do.
std::vector<Clock> align_clocks(PairClocks& pairs, std::size_t ranks);

/// One offset for each host, from that of the lowest rank. A rank whose host is unknown counts as
/// one.
std::vector<ClockOffset> offsets_by_host(const Communication& communication,
                                         const Matching& matching);

}  // namespace stepwatch

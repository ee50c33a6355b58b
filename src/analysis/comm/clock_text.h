#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/comm/clock_offset.h"

namespace stepwatch {

/// "node1 (ranks 8-15)", or "rank 3" if its host is unknown.
std::string name_of(const ClockOffset& clock);

/// A line for each of the clocks that were moved most. None if no two share a collective.
std::vector<std::string> describe_clocks(std::span<const ClockOffset> clocks);

}  // namespace stepwatch

#pragma once

#include "analysis/comm/pair_clocks.h"

namespace stepwatch {

/// Splits each matched collective into wait and transfer. A match is
/// undone if a member that needs all the others ended before one of them began.
void measure_arrivals(const Communication& communication, PairClocks& clocks, Matching& matching);

}  // namespace stepwatch

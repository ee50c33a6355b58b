#pragma once

#include "sim/random.h"
#include "sim/scenario.h"

namespace stepwatch::sim {

/// Gives a healthy job a fault of `type`, sized by rule of thumb. Returns false, and leaves the job
/// unusable, if the fault cannot occur in it or would have nothing healthy to be compared with.
bool draw_fault(Dice& dice, FaultType type, Scenario& job);

/// Whether a captured and healthy rank does the same work as each of the fault's.
bool has_healthy_peers(const Scenario& job);

}  // namespace stepwatch::sim

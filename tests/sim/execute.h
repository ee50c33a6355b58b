#pragma once

#include <vector>

#include "sim/program.h"
#include "sim/scenario.h"

namespace stepwatch::sim {

/// Runs the programs of all ranks together, from time 0. Throws std::logic_error if they deadlock.
void execute(const Scenario& job, std::vector<Program>& programs);

}  // namespace stepwatch::sim

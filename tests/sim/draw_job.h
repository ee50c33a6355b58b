#pragma once

#include <optional>

#include "sim/random.h"
#include "sim/scenario.h"

namespace stepwatch::sim {

/// A healthy job, or none if the shape that was drawn does not fit `ranks`.
std::optional<Scenario> draw_job(Dice& dice, Layout layout, int ranks);

/// A step's time on the device, with a pipeline's bubble but without communication.
Nanos rough_step(const Scenario& job);

}  // namespace stepwatch::sim

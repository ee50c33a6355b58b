#pragma once

#include <span>
#include <vector>

#include "analysis/findings/levels.h"
#include "analysis/findings/scene.h"

namespace stepwatch {

/// What strikes all ranks at once, and so shows only over time: a slowdown from some step on,
/// periodic work that they all do, and a stall without ranks. `lengths` has each round as it would
/// be with all else mended, and `real` as it was.
std::vector<Finding> find_trends(const Scene& scene, std::span<const double> lengths,
                                 std::span<const double> real);

/// The few rounds in which most ranks work far longer than usual.
Rounds find_common_peaks(const Scene& scene);

}  // namespace stepwatch

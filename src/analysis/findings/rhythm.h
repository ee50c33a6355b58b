#pragma once

#include <optional>
#include <span>

#include "analysis/findings/scene.h"

/// What the steps in which something shows say about its cause. `rounds` are in order.
namespace stepwatch {

/// Whether they run on to the end of the capture.
bool last_until_now(const Scene& scene, std::span<const std::size_t> rounds);

/// Whether they come every so many steps, and none that is due is missing.
bool are_regular(const Scene& scene, std::span<const std::size_t> rounds);

/// Whether the program means the lane to do more in them, as for a checkpoint or an evaluation.
/// That shows in the name of the range, in more collectives or kernels, or in their regularity.
bool are_planned(const Scene& scene, std::size_t lane, std::span<const std::size_t> rounds,
                 const Finding& finding);

}  // namespace stepwatch

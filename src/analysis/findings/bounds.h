#pragma once

#include <span>
#include <vector>

#include "analysis/findings/scene.h"

/// What keeps the devices of all ranks from computing: input, the host or communication.
///
/// Each rank is rid of as much as most of its replicas lose in the same step, so one rank's slow
/// loader stays a finding about that rank. The steps are then replayed. Where they cannot be, the
/// gain is what the rank that loses least does.
namespace stepwatch {

/// `scene` is null if there is none. `others` are the findings so far.
std::vector<Finding> find_bounds(const Job& job, const StepOutline& outline, Scene* scene,
                                 const Verdict& others);

}  // namespace stepwatch

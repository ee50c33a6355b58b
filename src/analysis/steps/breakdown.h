#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/comm/collective.h"
#include "analysis/steps/step_figures.h"
#include "model/step_index.h"

namespace stepwatch {

/// The tasks of each device that the process drives. One that names no device is on all of them.
std::vector<std::vector<const DeviceTask*>> split_by_device(const Profile& profile);

/// The figures of each step in order of number, all but those that need other ranks.
std::vector<StepFigures> break_down(const Profile& profile, const StepIndex& steps,
                                    std::span<const Collective> collectives,
                                    std::span<const CollectiveKind> kinds);

}  // namespace stepwatch

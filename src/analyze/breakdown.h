#pragma once

#include <span>
#include <vector>

#include "analyze/timeline.h"
#include "base/warnings.h"
#include "profile/step_index.h"

namespace stepwatch {

/// The figures of each step in order of number, all but those that need other ranks.
std::vector<StepFigures> break_down(const Profile& profile, const StepIndex& steps,
                                    std::span<const Collective> collectives, Warnings& warnings);

}  // namespace stepwatch

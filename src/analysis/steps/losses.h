#pragma once

#include <optional>
#include <set>

#include "analysis/steps/windows.h"

namespace stepwatch {

/// The steps of which the profiler lost so many tasks or launches that the rest would mislead.
std::set<std::optional<StepId>> find_incomplete_steps(const Profile& profile,
                                                      const StepIndex& steps,
                                                      const StepWindows& windows);

}  // namespace stepwatch

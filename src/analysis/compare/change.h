#pragma once

#include <optional>
#include <vector>

#include "analysis/compare/comparison.h"

namespace stepwatch {

/// A time in each step of a run; empty for a run that lacks the name.
using StepSamples = std::optional<std::vector<double>>;

/// Tells a change from the noise between steps, at a two-sided `confidence` of 0.95 or 0.99.
Change measure_change(const StepSamples& before, const StepSamples& after, double confidence);

}  // namespace stepwatch

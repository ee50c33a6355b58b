#pragma once

#include <cstdint>
#include <span>

#include "analysis/charts/charts.h"

namespace stepwatch {

/// Maps `steps`, which are all of the report's, in at most about `most_values` values. As many of
/// `ranges` get layers as there is room for, from the first on.
HeatMap make_heat_map(const Report& report, std::span<const StepId> steps,
                      std::span<const std::uint32_t> ranges, std::size_t most_values);

}  // namespace stepwatch

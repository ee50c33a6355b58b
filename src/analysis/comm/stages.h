#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/comm/matching.h"

namespace stepwatch {

struct Stages {
  std::vector<std::optional<std::int64_t>> numbers;
  /// How many ranks come before each in the part of its pipeline that is in the input.
  std::vector<std::int64_t> depths;
};

/// Each rank's place in its pipeline, from the way that data flows. A rank that sends before it has
/// received anything in a step is in stage 0, and any other follows the rank that it hears from
/// first. That holds for every schedule. One that an absent rank cuts off from stage 0 takes the
/// stage of those that it shares its groups with. Empty for a rank that is in no pipeline.
Stages find_stages(const Communication& communication, const Matching& matching);

}  // namespace stepwatch

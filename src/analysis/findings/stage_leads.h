#pragma once

#include <optional>
#include <span>

#include "analysis/findings/mends.h"

namespace stepwatch {

/// What comparing the stages of a pipeline shows. Where the stages are unknown, groups of ranks
/// that do different work stand in, though nothing then says that they should take equally long.
struct StageLeads {
  bool are_stages = false;
  /// Spreads the work evenly over the stages.
  Mend spread;
  /// For the stages that have most to do, if they stand out, with that mend.
  std::optional<Lead> lead;
  /// Takes their excess away instead.
  Mend cut;
};

/// The work of `reliefs` is no part of a stage's. Empty if all ranks are alike.
std::optional<StageLeads> find_stage_leads(const Scene& scene, std::span<const Relief> reliefs);

}  // namespace stepwatch

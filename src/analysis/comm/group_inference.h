#pragma once

#include <span>
#include <vector>

#include "analysis/comm/series.h"

namespace stepwatch {

/// Collectives that name no group, and the group that they turn out to be of.
struct InferredGroup {
  /// Null for that of all ranks.
  const DeclaredGroup* group = nullptr;
  std::vector<Series> members;
};

/// Sorts one kind of collective that names no group, as in a graph's replay, into the groups that
/// the files declare. At each position in the step, it takes the largest group whose members end
/// together about as well as those of any other do.
std::vector<InferredGroup> infer_groups(const Communication& communication,
                                        std::vector<Series> unnamed);

/// Whether ranks that run a collective on their devices end it together, as members would.
bool end_together(std::span<const Series> members);

}  // namespace stepwatch

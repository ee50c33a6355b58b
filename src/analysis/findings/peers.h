#pragma once

#include <span>
#include <vector>

#include "analysis/job/job.h"

namespace stepwatch {

using Peers = std::vector<const JobRank*>;

/// Splits `ranks` into groups that do the same work, going by what they run in `steps` and whom
/// they exchange data with, never by how long anything takes them. A group may have one rank.
std::vector<Peers> find_peers(const Peers& ranks, const NameTable& name_table,
                              std::span<const StepId> steps);

}  // namespace stepwatch

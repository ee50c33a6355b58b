#pragma once

#include <span>
#include <vector>

#include "analysis/job/job.h"

namespace stepwatch {

using Peers = std::vector<const JobRank*>;

std::vector<Rank> numbers_of(const Peers& ranks);

/// Splits `ranks` into replicas, which do the same work. That goes by their stages, what they run
/// in `steps` and whom they exchange data with, never by how long their work takes. A group may
/// have one rank.
std::vector<Peers> find_peers(const Job& job, const Peers& ranks, std::span<const StepId> steps);

}  // namespace stepwatch

#pragma once

#include <span>
#include <vector>

#include "analysis/findings/evidence.h"

/// What replicas show where no one of them stands out.
namespace stepwatch {

/// Where most ranks are slow, none exceeds the median, but the others fall short of it.
std::vector<Rank> find_fast_ranks(const PeerGroup& group, std::size_t job_ranks);

/// The peers that are not fast, if they are those of one host.
std::vector<Suspect> find_slow_host(const PeerGroup& group, std::span<const Rank> fast_ranks);

/// Adds the fast ranks to `imbalance`, and makes its evidence that of these replicas if they are
/// the most uneven so far.
void note_unevenness(Evidence& evidence, const std::vector<bool>& is_suspect,
                     std::span<const Rank> fast_ranks, Finding& imbalance);

}  // namespace stepwatch

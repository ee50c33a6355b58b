#pragma once

#include <optional>
#include <vector>

#include "analysis/findings/mends.h"
#include "analysis/findings/verdict.h"

namespace stepwatch {

/// What comparing each rank with its replicas shows.
struct RankLeads {
  /// Slow ranks, overloaded ranks and periodic work. There are few, however many ranks they have.
  std::vector<Lead> leads;
  /// All that their mends take away.
  std::vector<Relief> reliefs;
  /// The pauses that are nobody's habit.
  std::optional<Lead> stalls;
  std::vector<Stall> each_stall;
  /// As it would be reported, if evening out the work gains enough.
  Finding imbalance{Finding::Kind::kImbalance};
};

/// `job_ranks` counts all ranks that are being judged, each of which is a chance to be wrong.
RankLeads find_rank_leads(const Scene& scene, std::size_t job_ranks);

/// The rank that exceeds its replicas most, with that excess in the place of a gain. With enough
/// steps for it, the rank `must_stand_out` from the noise.
std::optional<Finding> guess_slow_rank(const Scene& scene, bool must_stand_out);

}  // namespace stepwatch

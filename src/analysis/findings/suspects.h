#pragma once

#include <vector>

#include "analysis/findings/peer_group.h"

namespace stepwatch {

/// An excess below this share of the step accuses nobody, however sure it is.
constexpr double kLeastShare = 0.025;

/// A peer that is slow, and the steps in which it is.
struct Suspect {
  std::size_t peer = 0;
  bool is_always_slow = true;
  std::vector<RankStep> spots;
  /// The range and measure that gave it away, if its work as a whole does not show the excess.
  std::optional<std::pair<std::uint32_t, Measure>> only_seen_in;
};

struct Suspects {
  std::vector<Suspect> slow;
  /// Spikes that are nobody's habit.
  std::vector<RankStep> stalls;
};

/// `job_ranks` counts all ranks that are being judged, each of which is a chance to be wrong.
Suspects find_suspects(const PeerGroup& group, const Excess& work, std::size_t job_ranks);

}  // namespace stepwatch

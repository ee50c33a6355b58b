#pragma once

#include <vector>

#include "analysis/findings/scene.h"

namespace stepwatch {

/// A peer that is slow, and the steps in which it is.
struct Suspect {
  std::size_t peer = 0;
  bool is_always_slow = true;
  std::vector<RankStep> spots;
};

struct Suspects {
  std::vector<Suspect> slow;
  /// Spikes that are nobody's habit.
  std::vector<RankStep> stalls;
};

/// `job_ranks` counts all ranks that are being judged, each of which is a chance to be wrong.
Suspects find_suspects(const PeerGroup& group, std::size_t job_ranks);

}  // namespace stepwatch

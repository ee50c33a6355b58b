#pragma once

#include <cstddef>
#include <vector>

#include "analysis/findings/excess.h"

namespace stepwatch {

/// Single steps in which a peer stands far out, sorted by whether they are its own doing.
struct Spikes {
  /// For each peer, its steps, if spikes fall on it more often than chance allows.
  std::vector<std::vector<RankStep>> habitual;
  /// The others, in step order.
  std::vector<RankStep> scattered;
};

/// A spike is at least `least` high. Peers that are `excused` have none.
Spikes find_spikes(const Excess& excess, double least, const std::vector<bool>& excused);

}  // namespace stepwatch

#pragma once

#include <cstddef>
#include <vector>

#include "analyze/verdict/excess.h"

namespace stepwatch {

/// Single steps in which a peer stands far out, sorted by whether they are its own doing.
struct Spikes {
  /// For each peer, its steps, if spikes fall on it more often than chance allows.
  std::vector<std::vector<Spot>> habitual;
  /// The others, in step order.
  std::vector<Spot> scattered;
};

/// A spike is at least `least` high. Peers that are `excused` have none.
Spikes find_spikes(const Excess& excess, double least, const std::vector<bool>& excused);

}  // namespace stepwatch

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/comm/matching.h"

namespace stepwatch {

/// A send, a receive or a batch of them.
struct Message {
  Member own;
  std::optional<Rank> peer;
  bool is_inferred = false;
};

/// Fills in the peers that the files do not name, where the times show them.
///
/// A rank's n-th message has the same peer in every step. So positions in the step are paired
/// (pairing.h), among the ranks that can be of one pipeline.
///
/// `messages` are in the order of rank and time. `matching` has the collectives and their clocks.
void infer_peers(const Communication& communication, const Matching& matching,
                 std::span<Message> messages);

}  // namespace stepwatch

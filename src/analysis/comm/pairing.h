#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "analysis/comm/peer_inference.h"

namespace stepwatch {

constexpr std::uint32_t kUnpaired = UINT32_MAX;

/// The n-th message of a rank, in every step that has the usual number.
struct Position {
  std::uint32_t rank = 0;
  const CollectiveKind* kind = nullptr;
  std::vector<Message*> messages;
  /// It is one of several legs, and so may end long after it is through.
  bool is_batched = false;
  /// The share of the rank's messages in a step that come before it.
  double progress = 0;
  /// Aligned, in the first few of those steps.
  std::vector<std::pair<std::optional<StepId>, Interval>> times;
};

/// The place of a rank in its pipeline.
inline std::int64_t stage_in(std::span<const Rank> pipeline, Rank rank) {
  return std::ranges::lower_bound(pipeline, rank) - pipeline.begin();
}

/// For each position, that of its peer. Two can pair if they overlap in nearly all steps. On a
/// device they fit best if they end together, and on a host if the receive ends just after the send
/// began.
///
/// If the ranks of their one `pipeline` are known, only neighbours in it pair. Otherwise each rank
/// keeps its two likeliest partners, and the positions are paired again among those.
std::vector<std::uint32_t> pair_positions(const Communication& communication,
                                          std::span<const Position> positions,
                                          std::span<const Clock> clocks,
                                          std::span<const Rank> pipeline);

}  // namespace stepwatch

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "analysis/comm/matching.h"

namespace stepwatch {

/// How the clocks of two ranks differ, from the matches that they share. Whoever arrives last, the
/// members of a collective end together, and no message arrives before it is sent. Each rank has a
/// clock of its own here, since the times of two devices of one host can differ too.
///
/// The members of a match are each paired with the first.
class PairClocks {
 public:
  PairClocks(const Communication& communication, const Matching& matching);

  /// The ranks that `rank` is paired with, each with whether they share a symmetric collective.
  std::vector<std::pair<std::uint32_t, bool>> partners_of(std::uint32_t rank) const;

  /// The clock of `rank` against that of `other`, from their symmetric collectives or from the
  /// rest.
  const Clock& between(std::uint32_t rank, std::uint32_t other, bool by_symmetric);

 private:
  /// The parts that two ranks have in one match, as indices into their collectives.
  struct Tie {
    std::uint32_t of_lower = 0;
    std::uint32_t of_higher = 0;
  };
  struct Link {
    /// Kept with the lower of the two ranks only.
    PackedRows<Tie> ties;
    std::optional<Clock> clock;
  };

  const Communication* communication_;
  /// By rank and partner. The second of each is for symmetric collectives.
  std::vector<std::map<std::uint32_t, std::array<Link, 2>>> links_;
};

}  // namespace stepwatch

#pragma once

#include <vector>

#include "analysis/findings/excess.h"

namespace stepwatch {

/// The best account of a peer's excess as one height in some steps and zero in the rest.
struct TwoLevels {
  /// The high steps, in order. Empty if the peer has too few steps.
  std::vector<RankStep> high;
  double height = 0;
  /// The mean excess in the other steps.
  double floor = 0;
  /// How much likelier this account is, as a logarithm and after paying for the free choice of
  /// steps, than no excess at all, and than the same excess in every step.
  double odds_over_none = 0;
  double odds_over_constant = 0;
};

TwoLevels fit_two_levels(const Excess& excess, std::size_t peer);

/// Whether the other peers reach half that height much less often, all together, than this one.
bool is_peculiar(const TwoLevels& levels, const Excess& excess);

}  // namespace stepwatch

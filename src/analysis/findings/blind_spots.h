#pragma once

#include <span>
#include <vector>

#include "analysis/findings/verdict.h"
#include "analysis/findings/waiting.h"
#include "analysis/graph/timeline.h"

/// What an input cannot show.
namespace stepwatch {

struct BlindSpot {
  Blindness blindness = Blindness::kNoWaits;
  std::vector<Rank> ranks;
};

/// What rules out a verdict on these ranks, however many steps they have.
std::optional<BlindSpot> find_blind_input(const Peers& ranks, std::span<const StepId> steps,
                                          const Waiting& waiting);

/// For ranks that wait for none of the others.
BlindSpot explain_lack_of_waits(const Job& job, const Peers& ranks);

/// Where too much was left unmatched for the ranks to be cleared.
std::vector<BlindSpot> find_blind_matches(const Timeline& timeline);

/// Whether it also rules out every finding, since waiting may be put down to the wrong rank.
constexpr bool forbids_findings(Blindness blindness) {
  return blindness == Blindness::kUnknownPeers || blindness == Blindness::kShiftedSteps ||
         blindness == Blindness::kRing;
}

}  // namespace stepwatch

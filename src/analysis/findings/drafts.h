#pragma once

#include <span>
#include <vector>

#include "analysis/findings/evidence.h"
#include "analysis/findings/mends.h"
#include "analysis/findings/verdict.h"

namespace stepwatch {

/// A lead about some ranks, which can still be joined with others.
struct Draft {
  /// Without its mend.
  Lead lead;
  std::vector<Relief> reliefs;
  /// Roughly what it costs a round.
  double size = 0;
  /// Sets of lanes that are to share their work evenly.
  std::vector<Lanes> sharing;
  std::vector<Stall> stalls;

  void take(Draft other);
};

/// A rank that is sent more tokens than its peers becomes an imbalance.
Draft draft_slow_rank(const Evidence& evidence, const Suspect& suspect, Finding finding);
Draft draft_chore(const Evidence& evidence, std::span<const RankStep> spots, Finding finding);
Draft draft_stalls(Evidence& evidence, std::span<const RankStep> spots);

/// Makes one finding of the draft's, with the range and the times of the largest.
Draft sum_up(const Scene& scene, Draft draft);

Lead make_lead(const Scene& scene, Draft draft);

std::vector<std::size_t> rounds_of(std::span<const RankStep> spots);

}  // namespace stepwatch

#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "analysis/findings/excess.h"
#include "analysis/findings/peer_group.h"
#include "analysis/findings/verdict.h"
#include "analysis/graph/replay.h"

namespace stepwatch {

/// A gain below this share of the step is no finding, however sure it is.
constexpr double kLeastShare = 0.025;

using Lanes = std::vector<std::size_t>;

/// Ranks that communicate, and how long each works in each round.
struct Scene {
  Timeline timeline;
  /// Replicas, which do the same work. A group may have one lane.
  std::vector<Lanes> groups;
  std::vector<std::size_t> group_of;
  PeerTimes work;
  /// The part of that in which nothing shows what the rank did.
  std::vector<double> mean_gap;
  /// The mean length of a round.
  double step_length = 0;

  /// Some lanes, laid out for comparison.
  PeerGroup compare(std::span<const std::size_t> lanes) const;
  /// A finding about some lanes, with the stage and the host that they share.
  Finding about(Finding::Kind kind, std::span<const std::size_t> lanes) const;
  /// Of some rounds; none in a capture without steps.
  std::vector<StepId> steps_of(std::span<const std::size_t> rounds) const;
  /// Whether it is on the host, and the rank's collectives at `spot` explain much of its excess.
  bool may_be_a_wait(const std::optional<Culprit>& culprit, const PeerGroup& group,
                     RankStep spot) const;
  /// Among the job's ranges.
  std::uint32_t index_of(const QualifiedName& range) const;
  std::vector<std::size_t> all_rounds() const;
  Lanes all_lanes() const;
};

Scene make_scene(Timeline timeline, std::span<const Peers> groups);

/// Takes out of the work the gaps that turn out to be waiting: those without which the steps would
/// be no shorter. Returns the ranks that have them.
std::vector<Rank> drop_untraced_waits(Scene& scene);

/// Findings that stand or fall with the gain of one mend.
struct Lead {
  std::vector<Finding> findings;
  Mend mend;
  /// The gain is that of the rounds from this one on.
  std::size_t first_round = 0;
  /// It may be an untraced wait for another lead, so it must gain something by itself.
  bool may_be_waiting = false;
  /// With this, it accuses nobody, but keeps the ranks of its findings from being cleared.
  std::optional<Blindness> doubt;
};

}  // namespace stepwatch

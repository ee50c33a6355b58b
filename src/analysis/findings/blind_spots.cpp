#include "analysis/findings/blind_spots.h"

#include <algorithm>
#include <map>

#include "base/interval_set.h"

namespace stepwatch {
namespace {

constexpr double kMostBetweenSteps = 0.01;
/// Of a rank's time, in collectives whose wait is in doubt.
constexpr double kMostInDoubt = 0.1;
/// Of a rank's messages.
constexpr double kMostWithoutPeer = 0.02;
constexpr double kMostSplit = 0.05;

/// What keeps the wait in a collective from being known, if anything does.
std::optional<Blindness> doubt_about(const Job& job, const Collective& one,
                                     const Outcome& outcome) {
  using enum Outcome::State;
  if (outcome.state == kOnlyQueued) return std::nullopt;
  if (outcome.is_matched()) {
    return job.matching.matches[outcome.match].lacks_members
               ? std::optional(Blindness::kAbsentMembers)
               : std::nullopt;
  }
  if (outcome.state == kAlone || outcome.state == kPeerAbsent) return Blindness::kAbsentMembers;
  const CollectiveKind& kind = job.name_table.collectives[one.kind];
  const bool lacks_peer =
      outcome.state == kPeerUnknown || (has_one_partner(kind.operation) && !kind.peer);
  return lacks_peer ? Blindness::kUnknownPeers : Blindness::kUnmatched;
}

using TimesInDoubt = std::map<Blindness, std::vector<Interval>>;

/// Adds the part of a collective in which the rank stood still for an unknown reason.
void add_times_in_doubt(const Job& job, const Collective& one, const Outcome& outcome,
                        TimesInDoubt& times) {
  const auto blocked = one.ties.blocked;
  if (!blocked) return;
  const auto from = [&](Nanos start) {
    return Interval{std::clamp(start, blocked->start, blocked->end), blocked->end};
  };
  // The wait for the members that are there is known.
  if (const auto doubt = doubt_about(job, one, outcome))
    times[*doubt].push_back(from(one.time.start + (one.stated.length ? 0 : outcome.wait)));
  const CollectiveKind& kind = job.name_table.collectives[one.kind];
  if (!outcome.is_matched() || kind.timing != Timing::kOnDevice) return;
  // What a message lasts beyond its transfer is a wait for some other rank.
  const Match& match = job.matching.matches[outcome.match];
  if (has_one_partner(match.operation)) {
    times[match.is_inferred ? Blindness::kUnknownPeers : Blindness::kUnmatched].push_back(
        from(one.time.end - (outcome.transfer - match.transfer)));
  } else if (kind.operation == Operation::kExchange) {
    times[Blindness::kRing].push_back(*blocked);
  }
}

std::vector<Blindness> doubts_about(const Timeline& timeline, std::size_t lane) {
  const Job& job = timeline.job();
  const JobRank& rank = timeline.rank(lane);
  const auto is_judged = [&](std::optional<StepId> step) {
    return std::ranges::binary_search(timeline.steps(), step);
  };
  TimesInDoubt in_doubt;
  double messages = 0;
  double without_peer = 0;
  const Outcomes& outcomes = job.outcomes_of(rank);
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    const Collective& one = rank.by_step.collectives[i];
    if (!is_judged(one.step)) continue;
    messages += has_one_partner(job.name_table.collectives[one.kind].operation) ? 1 : 0;
    without_peer += doubt_about(job, one, outcomes[i]) == Blindness::kUnknownPeers ? 1 : 0;
    add_times_in_doubt(job, one, outcomes[i], in_doubt);
  }
  double length = 0;
  for (const StepFigures& step : rank.by_step.steps)
    length += is_judged(step.step) ? static_cast<double>(step.length()) : 0;
  std::vector<Blindness> doubts;
  // Sums are not replayed message by message, and need only the stage.
  const bool needs_peers = !timeline.is_of_sums() || !rank.stage;
  const bool lacks_peers = needs_peers && without_peer > kMostWithoutPeer * messages;
  if (lacks_peers) doubts.push_back(Blindness::kUnknownPeers);
  if (lacks_peers || !needs_peers) in_doubt.erase(Blindness::kUnknownPeers);
  for (auto& [blindness, times] : in_doubt) {
    if (static_cast<double>(union_length(times)) > kMostInDoubt * length)
      doubts.push_back(blindness);
  }
  return doubts;
}

}  // namespace

std::optional<BlindSpot> find_blind_input(const Peers& ranks, std::span<const StepId> steps,
                                          const Waiting& waiting) {
  const auto spot = [&](Blindness blindness) { return BlindSpot{blindness, numbers_of(ranks)}; };
  double length = 0;
  double between_steps = 0;
  for (const JobRank* rank : ranks) {
    for (const StepFigures& step : rank->by_step.steps) {
      if (!std::ranges::binary_search(steps, step.step)) continue;
      if (step.is_host_only() && waiting.ranges().empty()) return spot(Blindness::kHostOnly);
      length += static_cast<double>(step.length());
      between_steps += static_cast<double>(step.communication_in_gap);
    }
  }
  if (between_steps > kMostBetweenSteps * length) return spot(Blindness::kPartialSteps);
  if (std::ranges::any_of(ranks,
                          [](const JobRank* rank) { return rank->origin.has_untimed_waits; }))
    return spot(Blindness::kUntimedWaits);
  const auto is_unrelated = [](const JobRank* rank) {
    return rank->origin.is_rank_made_up && !rank->origin.part && rank->by_step.collectives.empty();
  };
  if (ranks.size() > 1 && !waiting.is_seen() && std::ranges::all_of(ranks, is_unrelated))
    return spot(Blindness::kUnrelated);
  return std::nullopt;
}

BlindSpot explain_lack_of_waits(const Job& job, const Peers& ranks) {
  BlindSpot spot{Blindness::kNoWaits, numbers_of(ranks)};
  for (const JobRank* rank : ranks) {
    const Outcomes& outcomes = job.outcomes_of(*rank);
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      if (const auto doubt = doubt_about(job, rank->by_step.collectives[i], outcomes[i]))
        spot.blindness = std::min(spot.blindness, *doubt);
    }
  }
  return spot;
}

std::vector<BlindSpot> find_blind_matches(const Timeline& timeline) {
  std::map<Blindness, std::vector<Rank>> ranks;
  for (std::size_t lane = 0; lane < timeline.lanes(); ++lane) {
    const Rank rank = timeline.rank(lane).rank;
    for (const Blindness blindness : doubts_about(timeline, lane)) ranks[blindness].push_back(rank);
    if (timeline.share_split() > kMostSplit) ranks[Blindness::kShiftedSteps].push_back(rank);
  }
  std::vector<BlindSpot> spots;
  for (auto& [blindness, of_spot] : ranks) spots.push_back({blindness, std::move(of_spot)});
  return spots;
}

}  // namespace stepwatch

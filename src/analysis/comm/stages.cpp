#include "analysis/comm/stages.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/comm/lockstep.h"

namespace stepwatch {
namespace {

using Numbers = std::vector<std::optional<std::int64_t>>;

/// Whom a rank hears from first: itself if it sends first, and nothing if that is unknown.
using Source = std::optional<std::uint32_t>;
constexpr std::uint32_t kAbsentSender = UINT32_MAX;

bool is_of_pipeline(const Communication& communication, const Matching& matching, Member own) {
  const Outcome& outcome = matching.outcome_of(own);
  if (!outcome.is_matched()) return has_one_partner(communication.kind_of(own).operation);
  const Match& match = matching.matches[outcome.match];
  const Members members = matching.members_of(match);
  return has_one_partner(match.operation) &&
         !is_turn_of_ring(communication, members.front(), members.back());
}

Source source_of(const Communication& communication, const Matching& matching, Member own) {
  const Outcome& outcome = matching.outcome_of(own);
  const Collective& part = communication.part(own);
  const Operation operation = communication.kind_of(part).operation;
  if (operation == Operation::kSend) return own.rank;
  if (!outcome.is_matched())
    return operation == Operation::kReceive ? Source(kAbsentSender) : std::nullopt;
  // Of a batch without a direction, the first member is the lower rank.
  return matching.members_of(matching.matches[outcome.match]).front().rank;
}

/// In most steps. A capture without steps may begin anywhere in a schedule, so there the lower of
/// two ranks is taken to come first.
Source usual_source(const Communication& communication, const Matching& matching,
                    std::uint32_t rank) {
  const Collectives& all = communication.of_rank(rank);
  // A receive may be posted long before its data comes, so they go by the last arrival.
  std::map<StepId, std::pair<std::pair<Nanos, bool>, Source>> firsts;
  Source lowest;
  for (std::uint32_t index = 0; index < all.size(); ++index) {
    if (!is_of_pipeline(communication, matching, {rank, index})) continue;
    const Collective& one = all[index];
    const Outcome& outcome = matching.outcomes[rank][index];
    if (one.step) {
      const Source source = source_of(communication, matching, {rank, index});
      const std::pair order(outcome.is_matched() ? one.time.start + outcome.wait : one.time.end,
                            source != rank);
      auto& first = firsts.try_emplace(*one.step, order, source).first->second;
      if (order < first.first) first = {order, source};
    } else if (outcome.is_matched()) {
      for (const Member member : matching.members_of(matching.matches[outcome.match]))
        lowest = std::min(lowest.value_or(rank), member.rank);
    }
  }
  std::map<Source, std::size_t> votes;
  for (const auto& [step, first] : firsts) ++votes[first.second];
  if (votes.empty()) return lowest;
  return std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
}

/// A rank's place in the part of its pipeline that is in the input.
struct FromHead {
  std::uint32_t head = 0;
  std::int64_t depth = 0;
};

/// Empty if the sources lead in a circle.
std::optional<FromHead> trace_to_head(std::uint32_t rank, std::span<const Source> sources) {
  constexpr std::int64_t kMostStages = 1024;
  for (FromHead place{rank}; place.depth < kMostStages; ++place.depth) {
    const std::uint32_t source = sources[place.head].value_or(kAbsentSender);
    if (source == kAbsentSender || source == place.head) return place;
    place.head = source;
  }
  return std::nullopt;
}

/// For the head of each part that is cut off from stage 0, the stages that it may have. A group
/// whose other members are of one stage gives each such member a vote.
std::map<std::uint32_t, std::map<std::int64_t, std::size_t>> vote_on_heads(
    const Communication& communication, const Matching& matching,
    std::span<const std::optional<FromHead>> places, const Numbers& stages) {
  std::set<std::uint32_t> groups;
  for (const Match& match : matching.matches) {
    if (!has_one_partner(match.operation)) groups.insert(match.group);
  }
  std::map<std::uint32_t, std::map<std::int64_t, std::size_t>> votes;
  for (const std::uint32_t group : groups) {
    std::set<std::int64_t> known;
    std::vector<FromHead> cut_off;
    for (const Rank rank : matching.groups[group].ranks) {
      const auto index = communication.index_of(rank);
      if (!index) continue;
      if (const auto stage = stages[*index]) {
        known.insert(*stage);
      } else if (const auto place = places[*index]) {
        cut_off.push_back(*place);
      }
    }
    if (known.size() != 1) continue;
    for (const FromHead place : cut_off) ++votes[place.head][*known.begin() - place.depth];
  }
  return votes;
}

std::optional<std::int64_t> count_votes(std::map<std::int64_t, std::size_t> votes,
                                        std::int64_t least) {
  votes.erase(votes.begin(), votes.lower_bound(least));
  const auto count = [](const auto& vote) { return vote.second; };
  const auto most = std::ranges::max_element(votes, {}, count);
  if (most == votes.end() || std::ranges::count(votes, most->second, count) > 1)
    return std::nullopt;
  return most->first;
}

/// Peers that were read from the times must give each stage of a whole job as many ranks.
bool are_credible(const Communication& communication, const Matching& matching,
                  const Numbers& stages) {
  const auto is_guessed = [](const Match& one) {
    return one.is_inferred && has_one_partner(one.operation);
  };
  if (communication.world_size != std::ssize(stages) ||
      std::ranges::none_of(matching.matches, is_guessed))
    return true;
  std::map<std::optional<std::int64_t>, std::size_t> counts;
  for (const auto stage : stages) ++counts[stage];
  return std::ranges::all_of(
      counts, [&](const auto& one) { return one.second * counts.size() == stages.size(); });
}

Numbers number_stages(const Communication& communication, const Matching& matching,
                      std::span<const Source> sources,
                      std::span<const std::optional<FromHead>> places) {
  Numbers stages;
  for (const std::optional<FromHead>& place : places) {
    const bool is_whole = place && sources[place->head] == place->head;
    stages.push_back(is_whole ? std::optional(place->depth) : std::nullopt);
  }
  // Ranks that all send first, as around a ring of attention, are no pipeline.
  if (std::ranges::count(stages, 0) == std::ssize(stages)) return Numbers(stages.size());
  if (std::ranges::count(stages, std::optional<std::int64_t>()) == 0)
    return are_credible(communication, matching, stages) ? stages : Numbers(stages.size());
  auto votes = vote_on_heads(communication, matching, places, stages);
  for (std::uint32_t rank = 0; rank < sources.size(); ++rank) {
    const std::optional<FromHead> place = places[rank];
    if (stages[rank] || !place) continue;
    if (const auto first = count_votes(votes[place->head], sources[place->head] ? 1 : 0))
      stages[rank] = *first + place->depth;
  }
  return stages;
}

}  // namespace

Stages find_stages(const Communication& communication, const Matching& matching) {
  std::vector<Source> sources;
  for (std::uint32_t rank = 0; rank < communication.ranks.size(); ++rank)
    sources.push_back(usual_source(communication, matching, rank));
  std::vector<std::optional<FromHead>> places;
  std::vector<std::int64_t> depths;
  for (std::uint32_t rank = 0; rank < sources.size(); ++rank)
    depths.push_back(places.emplace_back(trace_to_head(rank, sources)).value_or(FromHead{}).depth);
  return {number_stages(communication, matching, sources, places), std::move(depths)};
}

}  // namespace stepwatch

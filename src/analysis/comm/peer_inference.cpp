#include "analysis/comm/peer_inference.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/comm/pairing.h"
#include "base/disjoint_sets.h"

namespace stepwatch {
namespace {

constexpr std::size_t kMostSteps = 24;
/// Every two positions of a pipeline are compared.
constexpr std::size_t kMostPositions = 8192;

void add_positions(const Communication& communication, const Clock& clock,
                   std::span<Message> of_rank, std::vector<Position>& positions) {
  const std::uint32_t rank = of_rank.front().own.rank;
  const Collectives& all = communication.of_rank(rank);
  std::map<std::optional<StepId>, std::vector<Message*>> by_step;
  for (Message& message : of_rank) {
    if (!message.peer) by_step[all[message.own.index].step].push_back(&message);
  }
  if (by_step.empty()) return;
  std::vector<std::size_t> counts;
  for (const auto& [step, messages] : by_step) counts.push_back(messages.size());
  std::ranges::sort(counts);
  const std::size_t usual = counts[counts.size() / 2];
  // Legs that begin together come in any order, so each direction is counted by itself.
  std::map<std::pair<std::uint32_t, std::size_t>, Position> found;
  for (const auto& [step, messages] : by_step) {
    if (messages.size() != usual) continue;
    std::map<std::uint32_t, std::size_t> seen;
    double before = 0;
    for (Message* message : messages) {
      const Collective& one = all[message->own.index];
      Position& position = found[{one.kind, seen[one.kind]++}];
      position.rank = rank;
      position.kind = &communication.kind_of(one);
      position.messages.push_back(message);
      position.progress = before++ / static_cast<double>(usual);
      const std::uint32_t index = message->own.index;
      position.is_batched = (index > 0 && all[index - 1].time == one.time) ||
                            (index + 1 < all.size() && all[index + 1].time == one.time);
      if (position.times.size() < kMostSteps)
        position.times.push_back({step, {clock.align(one.time.start), clock.align(one.time.end)}});
    }
  }
  for (auto& [key, position] : found) positions.push_back(std::move(position));
}

/// The ranks that send before they receive.
std::set<Rank> find_first_stages(const Communication& communication,
                                 std::span<const Position> positions) {
  std::map<std::uint32_t, const Position*> firsts;
  const auto order = [](const Position* one) { return one->messages.front()->own.index; };
  for (const Position& position : positions) {
    const Position*& first = firsts.try_emplace(position.rank, &position).first->second;
    if (order(&position) < order(first)) first = &position;
  }
  std::set<Rank> ranks;
  for (const auto& [rank, first] : firsts) {
    if (first->kind->operation == Operation::kSend) ranks.insert(communication.ranks[rank].rank);
  }
  return ranks;
}

/// Splits the positions into those that can be each other's peers: the members of the group that
/// they name, or else of the rank's pipeline group. Where no file says which that is, it has one
/// first stage or, failing that, no collective uses it.
std::vector<std::vector<Position>> split_by_pipeline(const Communication& communication,
                                                     const Matching& matching,
                                                     std::vector<Position> positions) {
  std::set<std::vector<Rank>> used;
  for (const Group& group : matching.groups) used.insert(group.ranks);
  const bool has_roles =
      std::ranges::count(communication.groups, GroupRole::kPipeline, &DeclaredGroup::role) > 0;
  const std::set<Rank> first_stages = find_first_stages(communication, positions);
  DisjointSets pipelines(communication.ranks.size());
  std::vector<bool> is_placed(communication.ranks.size());
  for (const DeclaredGroup& group : communication.groups) {
    const auto is_first = [&](Rank rank) { return first_stages.contains(rank); };
    const auto is_present = [&](Rank rank) { return communication.index_of(rank).has_value(); };
    const bool looks_like_one =
        !first_stages.empty() && std::ranges::all_of(group.members, is_present)
            ? std::ranges::count_if(group.members, is_first) == 1
            : !used.contains(group.members);
    const bool may_be_pipeline =
        has_roles ? group.role == GroupRole::kPipeline : !group.role && looks_like_one;
    if (!may_be_pipeline || group.members.size() < 2) continue;
    std::optional<std::uint32_t> first;
    for (const Rank member : group.members) {
      const auto index = communication.index_of(member);
      if (!index) continue;
      if (!first) first = index;
      pipelines.join(*first, *index);
      is_placed[*index] = true;
    }
  }
  std::map<std::pair<std::string_view, std::optional<std::size_t>>, std::vector<Position>> pools;
  for (Position& position : positions) {
    const auto pipeline =
        is_placed[position.rank] ? std::optional(pipelines.root(position.rank)) : std::nullopt;
    pools[{position.kind->group, pipeline}].push_back(std::move(position));
  }
  std::vector<std::vector<Position>> split;
  for (auto& [key, pool] : pools) split.push_back(std::move(pool));
  return split;
}

/// The ranks of the one pipeline that the positions are of, absent ones too. Empty if unknown.
std::vector<Rank> find_pipeline(const Communication& communication,
                                std::span<const Position> positions) {
  std::set<Rank> ranks;
  for (const Position& position : positions) {
    if (position.kind->operation == Operation::kExchange) return {};
    ranks.insert(communication.ranks[position.rank].rank);
  }
  if (find_first_stages(communication, positions).size() > 1) return {};
  // The group of all ranks is not declared.
  if (std::ssize(ranks) == communication.world_size) return {ranks.begin(), ranks.end()};
  std::vector<Rank> smallest;
  for (const DeclaredGroup& group : communication.groups) {
    const auto fits = [&](Rank rank) {
      return ranks.contains(rank) || !communication.index_of(rank);
    };
    if (std::ranges::includes(group.members, ranks) && std::ranges::all_of(group.members, fits) &&
        (smallest.empty() || group.members.size() < smallest.size()))
      smallest = group.members;
  }
  return smallest;
}

std::optional<Rank> absent_neighbour(const Communication& communication,
                                     std::span<const Rank> pipeline, std::uint32_t rank) {
  const std::int64_t stages = std::ssize(pipeline);
  const std::int64_t stage = stage_in(pipeline, communication.ranks[rank].rank);
  for (const std::int64_t other : {stage + 1, stage + stages - 1}) {
    if (stages > 0 && !communication.index_of(pipeline[other % stages]))
      return pipeline[other % stages];
  }
  return std::nullopt;
}

}  // namespace

void infer_peers(const Communication& communication, const Matching& matching,
                 std::span<Message> messages) {
  std::vector<Position> positions;
  while (!messages.empty()) {
    const std::uint32_t rank = messages.front().own.rank;
    const auto end =
        std::ranges::find_if(messages, [&](const Message& one) { return one.own.rank != rank; });
    add_positions(communication, matching.clocks[rank], {messages.begin(), end}, positions);
    messages = {end, messages.end()};
  }
  for (const std::vector<Position>& pool :
       split_by_pipeline(communication, matching, std::move(positions))) {
    if (pool.size() > kMostPositions) continue;
    const std::vector<Rank> pipeline = find_pipeline(communication, pool);
    const std::vector<std::uint32_t> partners =
        pair_positions(communication, pool, matching.clocks, pipeline);
    for (std::size_t i = 0; i < pool.size(); ++i) {
      const std::optional<Rank> peer =
          partners[i] != kUnpaired ? communication.ranks[pool[partners[i]].rank].rank
                                   : absent_neighbour(communication, pipeline, pool[i].rank);
      for (Message* message : pool[i].messages) *message = {message->own, peer, true};
    }
  }
}

}  // namespace stepwatch

#include "analysis/findings/unevenness.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace stepwatch {
namespace {

/// In each round, the peer that works longest.
std::vector<RankStep> find_latest(const Excess& work, const std::vector<bool>& is_suspect) {
  std::vector<RankStep> spots;
  for (std::size_t round = 0; round < work.steps(); ++round) {
    std::optional<std::size_t> latest;
    for (std::size_t peer = 0; peer < work.peers(); ++peer) {
      if (!is_suspect[peer] && work.at(peer, round) > (latest ? work.at(*latest, round) : 0))
        latest = peer;
    }
    if (latest) spots.push_back({*latest, round});
  }
  return spots;
}

}  // namespace

std::vector<Rank> find_fast_ranks(const PeerGroup& group, std::size_t job_ranks) {
  PeerTimes negated = group.work();
  for (std::vector<double>& of_peer : negated)
    std::ranges::transform(of_peer, of_peer.begin(), std::negate{});
  const Excess shortfall(std::move(negated));
  std::vector<Rank> ranks;
  for (std::size_t peer = 0; peer < group.size(); ++peer) {
    if (shortfall.is_always_high(peer, 2 * kLeastShare * group.step_length(), job_ranks))
      ranks.push_back(group.peer(peer).rank);
  }
  return ranks;
}

std::vector<Suspect> find_slow_host(const PeerGroup& group, std::span<const Rank> fast_ranks) {
  std::vector<Suspect> slow;
  for (std::size_t peer = 0; peer < group.size() && !fast_ranks.empty(); ++peer) {
    if (!std::ranges::binary_search(fast_ranks, group.peer(peer).rank))
      slow.push_back({peer, true, group.spots_of(peer)});
  }
  if (slow.size() < 2 || fast_ranks.size() < 2) return {};
  const std::string& host = group.peer(slow.front().peer).origin.host;
  for (std::size_t peer = 0; peer < group.size(); ++peer) {
    if ((group.peer(peer).origin.host == host) ==
        std::ranges::binary_search(fast_ranks, group.peer(peer).rank))
      return {};
  }
  return slow;
}

void note_unevenness(Evidence& evidence, const std::vector<bool>& is_suspect,
                     std::span<const Rank> fast_ranks, Finding& imbalance) {
  imbalance.fast_ranks.insert(imbalance.fast_ranks.end(), fast_ranks.begin(), fast_ranks.end());
  std::ranges::sort(imbalance.fast_ranks);
  const std::vector<RankStep> latest = find_latest(evidence.work(), is_suspect);
  const double least = std::max(kLeastShare * evidence.scene().step_length,
                                static_cast<double>(imbalance.time - imbalance.usual));
  if (trimmed_mean(evidence.work().at(latest)) <= least) return;
  const Finding worst = evidence.describe(Finding::Kind::kImbalance, latest);
  imbalance.culprit = worst.culprit;
  imbalance.cause = worst.cause == Cause::kMoreWork ? worst.cause : std::nullopt;
  imbalance.vitals = worst.vitals;
  imbalance.time = worst.time;
  imbalance.usual = worst.usual;
  imbalance.peer_count = std::ssize(worst.ranks);
}

}  // namespace stepwatch

#include "analysis/findings/spikes.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>
#include <utility>

#include "base/sort_rows.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

constexpr double kSpikeDeviations = 4;
/// The chance of blaming particular ranks for spikes that strike at random.
constexpr double kFalseSpikeAlarms = 0.005;

/// The logarithm of a bound on the chance that some `few` of `peers` get `hits` or more of
/// `spikes` that fall at random.
double log_chance(std::size_t few, std::size_t peers, std::size_t hits, std::size_t spikes) {
  const double share = static_cast<double>(few) / static_cast<double>(peers);
  const auto k = static_cast<double>(hits);
  const auto n = static_cast<double>(spikes);
  // Further terms of the binomial tail shrink at least by this factor each.
  const double decay = (n - k) / (k + 1) * share / (1 - share);
  if (decay >= 1) return 0;
  return log_choose(static_cast<double>(peers), static_cast<double>(few)) + log_choose(n, k) +
         k * std::log(share) + (n - k) * std::log(1 - share) - std::log(1 - decay);
}

/// How many of the most struck peers hold more of the spikes than chance allows.
std::size_t count_concentrated(const std::vector<std::vector<RankStep>>& ranked,
                               std::size_t peers) {
  std::size_t spikes = 0;
  for (const auto& spots : ranked) spikes += spots.size();
  std::size_t best = 0;
  double least_chance = std::log(kFalseSpikeAlarms);
  std::size_t hits = 0;
  for (std::size_t few = 1; 2 * few <= peers && ranked[few - 1].size() > 1; ++few) {
    hits += ranked[few - 1].size();
    if (const double chance = log_chance(few, peers, hits, spikes); chance < least_chance) {
      least_chance = chance;
      best = few;
    }
  }
  return best;
}

/// Among few peers, chance can never be ruled out by counting. There it must do that the spikes
/// are unmistakable and that the other peers have next to none.
bool stands_alone(const Excess& excess, const std::vector<std::vector<RankStep>>& ranked) {
  std::vector<double> own;
  double others = 0;
  for (const auto& spots : ranked) {
    for (const RankStep spot : spots) {
      const double height = excess.at(spot.peer, spot.step);
      if (&spots == &ranked.front()) {
        own.push_back(height);
      } else {
        others += height;
      }
    }
  }
  if (own.size() == 2) return others == 0 && std::min(own[0], own[1]) > 10 * excess.noise();
  return own.size() > 2 && others <= 0.1 * std::accumulate(own.begin(), own.end(), 0.0) &&
         median(own) > 5 * excess.noise();
}

/// A long checkpoint makes the first peer stand alone, but not the pauses that it has like any
/// other. Takes out those of its spikes that another peer's come near.
std::vector<RankStep> take_ordinary(const Excess& excess,
                                    std::vector<std::vector<RankStep>>& ranked) {
  double highest = 0;
  for (const std::vector<RankStep>& spots : std::span(ranked).subspan(1)) {
    for (const double height : excess.at(spots)) highest = std::max(highest, height);
  }
  std::vector<RankStep> ordinary;
  for (const RankStep spot : std::exchange(ranked.front(), {}))
    (excess.at(spot.peer, spot.step) > 2 * highest ? ranked.front() : ordinary).push_back(spot);
  return ordinary;
}

/// Spikes are counted, so a blip would weigh as much as a stall a hundred times its size. Those
/// that two others dwarf are dropped, if together they cost less than `least_total`.
void drop_blips(const Excess& excess, double least_total,
                std::vector<std::vector<RankStep>>& by_peer) {
  constexpr double kDwarfedBy = 10;
  std::vector<double> heights;
  for (const std::vector<RankStep>& spots : by_peer)
    std::ranges::copy(excess.at(spots), std::back_inserter(heights));
  if (heights.size() < 3) return;
  std::ranges::sort(heights, std::greater{});
  const double bar = heights[1] / kDwarfedBy;
  const auto blips = std::ranges::upper_bound(heights, bar, std::greater{});
  if (std::accumulate(blips, heights.end(), 0.0) >= least_total) return;
  for (std::vector<RankStep>& spots : by_peer) {
    std::erase_if(spots, [&](RankStep spot) { return excess.at(spot.peer, spot.step) < bar; });
  }
}

}  // namespace

Spikes find_spikes(const Excess& excess, double least, const std::vector<bool>& excused) {
  const double height = std::max(least, kSpikeDeviations * excess.noise());
  std::vector<std::vector<RankStep>> ranked;
  for (std::size_t peer = 0; peer < excess.peers(); ++peer) {
    if (excused[peer]) continue;
    std::vector<RankStep>& spots = ranked.emplace_back();
    // A small standing offset does not help a peer over the bar.
    const double offset = std::clamp(excess.typical(peer), 0.0, least / 2);
    for (std::size_t step = 0; step < excess.steps(); ++step) {
      if (excess.at(peer, step) > height + offset) spots.push_back({peer, step});
    }
  }
  drop_blips(excess, least * static_cast<double>(excess.steps()), ranked);
  sort_rows(ranked, std::greater{}, [](const auto& spots) { return spots.size(); });

  if (ranked.empty()) return {};
  std::size_t habitual = count_concentrated(ranked, ranked.size());
  Spikes spikes;
  if (habitual == 0 && stands_alone(excess, ranked)) {
    spikes.scattered = take_ordinary(excess, ranked);
    habitual = ranked.front().size() > 1 ? 1 : 0;
  }
  for (std::vector<RankStep>& spots : ranked) {
    if (spikes.habitual.size() < habitual) {
      spikes.habitual.push_back(std::move(spots));
    } else {
      spikes.scattered.insert(spikes.scattered.end(), spots.begin(), spots.end());
    }
  }
  std::ranges::sort(spikes.scattered, {},
                    [](RankStep spot) { return std::pair(spot.step, spot.peer); });
  return spikes;
}

}  // namespace stepwatch

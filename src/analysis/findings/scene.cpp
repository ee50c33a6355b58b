#include "analysis/findings/scene.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "analysis/findings/waiting.h"
#include "base/parallel.h"
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

constexpr std::size_t kMostGapsTested = 8;
constexpr std::size_t kRoundsForGaps = 6;

/// The gaps in one slot of a group of replicas.
struct GapClass {
  std::size_t group = 0;
  std::size_t slot = 0;
  /// The mean over its lanes and rounds.
  double length = 0;
};

void measure_lanes(Scene& scene) {
  const Timeline& timeline = scene.timeline;
  scene.work.assign(timeline.lanes(), std::vector(timeline.rounds(), kUnknown));
  scene.mean_gap.assign(timeline.lanes(), 0);
  spread(timeline.lanes(), [&](std::size_t lane) {
    Chain chain;
    for (std::size_t round = 0; round < timeline.rounds(); ++round) {
      if (!chain.load(timeline, lane, round)) continue;
      double& work = scene.work[lane][round] = 0;
      for (const Slot& slot : chain.slots()) {
        work += slot.total();
        scene.mean_gap[lane] += slot.gap / static_cast<double>(timeline.rounds());
      }
    }
  });
  std::vector<double> longest(timeline.rounds());
  for (std::size_t lane = 0; lane < timeline.lanes(); ++lane) {
    for (std::size_t round = 0; round < timeline.rounds(); ++round) {
      const Nanos length = timeline.window(lane, round).value_or(Interval{}).length();
      longest[round] = std::max(longest[round], static_cast<double>(length));
    }
  }
  std::erase(longest, 0.0);
  scene.step_length = std::max(mean(longest), 1.0);
}

/// The largest first.
std::vector<GapClass> list_gaps(const Scene& scene, std::span<const std::size_t> rounds) {
  std::map<std::pair<std::size_t, std::size_t>, GapClass> classes;
  Chain chain;
  for (std::size_t lane = 0; lane < scene.timeline.lanes(); ++lane) {
    const std::size_t group = scene.group_of[lane];
    for (const std::size_t round : rounds) {
      if (scene.mean_gap[lane] == 0 || !chain.load(scene.timeline, lane, round)) continue;
      for (std::size_t slot = 0; slot < chain.slots().size(); ++slot) {
        if (chain.slots()[slot].gap == 0) continue;
        GapClass& one = classes.try_emplace({group, slot}, GapClass{group, slot}).first->second;
        one.length += chain.slots()[slot].gap /
                      static_cast<double>(rounds.size() * scene.groups[group].size());
      }
    }
  }
  std::vector<GapClass> listed;
  for (const auto& [key, one] : classes) listed.push_back(one);
  sort_rows(listed, std::greater{}, &GapClass::length);
  return listed;
}

/// For each set of gaps, whether the rounds are about as long without them.
std::vector<bool> are_waiting(const Scene& scene, std::span<const std::size_t> rounds,
                              std::span<const std::span<const GapClass>> sets) {
  std::vector<Mend> mends;
  for (const std::span<const GapClass> gaps : sets) {
    mends.emplace_back([&scene, gaps](const StepGraph& graph, std::span<double> factors) {
      for (const GapClass& one : gaps) {
        for (const std::size_t lane : scene.groups[one.group]) {
          if (one.slot < graph.slots(lane).size()) factors[graph.gap_label(lane, one.slot)] = 0;
        }
      }
    });
  }
  std::vector<WhatIf> what_ifs(1);
  for (const Mend& mend : mends) what_ifs.push_back({&mend});
  const Replayed replayed = replay(scene.timeline, rounds, what_ifs);
  std::vector<bool> answers;
  for (const std::span<const GapClass> gaps : sets) {
    std::vector<double> gains;
    for (const std::size_t round : rounds) {
      const double gain =
          replayed.lengths.front()[round] - replayed.lengths[answers.size() + 1][round];
      if (!std::isnan(gain)) gains.push_back(gain);
    }
    // A long wait may come with a little work, which all the replicas have.
    answers.push_back(mean(gains) < std::max(0.01 * scene.step_length, 0.1 * gaps.front().length));
  }
  return answers;
}

}  // namespace

PeerGroup Scene::compare(std::span<const std::size_t> lanes) const {
  std::vector<PeerGroup::Peer> peers;
  PeerTimes times;
  for (const std::size_t lane : lanes) {
    peers.push_back({&timeline.rank(lane), timeline.steps()});
    times.push_back(work[lane]);
  }
  return {timeline.job(), std::move(peers), std::move(times), step_length};
}

Finding Scene::about(Finding::Kind kind, std::span<const std::size_t> lanes) const {
  Finding finding{.kind = kind};
  for (const std::size_t lane : lanes) {
    const JobRank& rank = timeline.rank(lane);
    const bool is_first = finding.ranks.empty();
    finding.stage = is_first || finding.stage == rank.stage ? rank.stage : std::nullopt;
    finding.host = is_first || finding.host == rank.origin.host ? rank.origin.host : "";
    finding.ranks.push_back(rank.rank);
  }
  std::ranges::sort(finding.ranks);
  return finding;
}

std::vector<StepId> Scene::steps_of(std::span<const std::size_t> rounds) const {
  std::vector<StepId> steps;
  for (const std::size_t round : rounds) {
    if (const auto step = timeline.steps()[round]) steps.push_back(*step);
  }
  return steps;
}

bool Scene::may_be_a_wait(const std::optional<Culprit>& culprit, const PeerGroup& group,
                          RankStep spot) const {
  if (!culprit || culprit->on_device) return false;
  const auto cell = group.cell(spot, index_of(culprit->range));
  return cell && cell->communicating > culprit->excess / 2;
}

std::uint32_t Scene::index_of(const QualifiedName& range) const {
  const std::vector<QualifiedName>& names = timeline.job().name_table.ranges;
  return static_cast<std::uint32_t>(std::ranges::lower_bound(names, range) - names.begin());
}

std::vector<std::size_t> Scene::all_rounds() const {
  std::vector<std::size_t> rounds(timeline.rounds());
  std::iota(rounds.begin(), rounds.end(), 0);
  return rounds;
}

Lanes Scene::all_lanes() const {
  Lanes lanes(timeline.lanes());
  std::iota(lanes.begin(), lanes.end(), 0);
  return lanes;
}

Scene make_scene(Timeline timeline, std::span<const Peers> groups) {
  Scene scene{std::move(timeline)};
  std::map<const JobRank*, std::size_t> lanes;
  for (const std::size_t lane : scene.all_lanes()) lanes[&scene.timeline.rank(lane)] = lane;
  scene.group_of.resize(lanes.size());
  for (const Peers& peers : groups) {
    const CollectiveCounts counts(peers);
    Lanes& group = scene.groups.emplace_back();
    for (const JobRank* rank : peers) {
      const std::size_t lane = group.emplace_back(lanes.at(rank));
      scene.group_of[lane] = scene.groups.size() - 1;
      for (std::size_t round = 0; round < scene.timeline.rounds(); ++round) {
        const StepFigures* step = rank->find_step(scene.timeline.steps()[round]);
        if (step != nullptr && counts.lacks_some(*step)) scene.timeline.drop(lane, round);
      }
    }
  }
  measure_lanes(scene);
  return scene;
}

std::vector<Rank> drop_untraced_waits(Scene& scene) {
  std::vector<std::size_t> rounds;
  const std::size_t count = scene.timeline.rounds();
  // A few pairs of steps in a row, from all over the capture.
  for (std::size_t round = 0; round < count; ++round) {
    if (count <= kRoundsForGaps || round % (2 * count / kRoundsForGaps) < 2)
      rounds.push_back(round);
  }
  std::vector<GapClass> gaps = list_gaps(scene, rounds);
  if (gaps.empty()) return {};
  std::vector<std::span<const GapClass>> sets = {gaps};
  for (std::size_t i = 0; i < std::min(gaps.size(), kMostGapsTested); ++i)
    sets.push_back(sets.front().subspan(i, 1));
  if (const std::vector<bool> answers = are_waiting(scene, rounds, sets); !answers.front()) {
    std::vector<GapClass> passed;
    for (std::size_t i = 1; i < answers.size(); ++i) {
      if (answers[i]) passed.push_back(gaps[i - 1]);
    }
    // Work on two parallel paths also gains nothing while only one of them is dropped.
    sets.clear();
    for (std::size_t i = 1; i <= passed.size(); ++i) sets.emplace_back(passed.data(), i);
    const std::vector<bool> together =
        passed.empty() ? std::vector<bool>() : are_waiting(scene, rounds, sets);
    passed.resize(std::ranges::find(together, false) - together.begin());
    gaps = std::move(passed);
  }
  if (gaps.empty()) return {};
  const std::vector<double> before = scene.mean_gap;
  for (const GapClass& one : gaps) {
    for (const std::size_t lane : scene.groups[one.group])
      scene.timeline.waiting_slots(lane).insert(one.slot);
  }
  measure_lanes(scene);
  std::vector<Rank> ranks;
  for (std::size_t lane = 0; lane < before.size(); ++lane) {
    if (before[lane] - scene.mean_gap[lane] > 2 * kLeastShare * scene.step_length)
      ranks.push_back(scene.timeline.rank(lane).rank);
  }
  return ranks;
}

}  // namespace stepwatch

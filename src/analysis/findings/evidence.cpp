#include "analysis/findings/evidence.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "analysis/comm/comm_report.h"

namespace stepwatch {
namespace {

constexpr std::size_t kEnoughPeers = 32;

std::vector<bool> unless_all(std::vector<bool> is_suspect) {
  if (std::ranges::count(is_suspect, false) == 0) is_suspect.flip();
  return is_suspect;
}

/// 0 without any, and empty if a size is unknown.
std::optional<double> mean_all_to_all(const Job& job, const JobRank& rank) {
  std::vector<double> sizes;
  for (const Collective& one : rank.by_step.collectives) {
    if (job.name_table.collectives[one.kind].operation != Operation::kAllToAll) continue;
    if (!one.bytes) return std::nullopt;
    sizes.push_back(static_cast<double>(*one.bytes));
  }
  return mean(sizes);
}

}  // namespace

Evidence::Evidence(const Scene& scene, Lanes lanes, const PeerGroup& group,
                   std::vector<bool> is_suspect)
    : scene_(&scene),
      lanes_(std::move(lanes)),
      group_(&group),
      is_suspect_(unless_all(std::move(is_suspect))),
      ranges_(group, is_suspect_),
      causes_(group, is_suspect_, ranges_) {}

Lanes Evidence::references(std::size_t peer) const {
  Lanes lanes;
  const std::size_t stride = lanes_.size() / (4 * kEnoughPeers) + 1;
  for (std::size_t other = 0; other < lanes_.size(); other += stride) {
    if (lanes_[other] != lanes_[peer] && !is_suspect_[other]) lanes.push_back(lanes_[other]);
  }
  return lanes;
}

Finding Evidence::describe(Finding::Kind kind, std::span<const RankStep> spots) {
  std::set<std::size_t> lanes;
  std::set<std::size_t> rounds;
  std::vector<double> usual;
  for (const RankStep spot : spots) {
    lanes.insert(lanes_[spot.peer]);
    if (work().at(spot.peer, spot.step) > 0) rounds.insert(spot.step);
    if (!std::isnan(work().at(spot.peer, spot.step)))
      usual.push_back(work().baseline(spot.peer, spot.step));
  }
  Finding finding = scene_->about(kind, Lanes(lanes.begin(), lanes.end()));
  finding.steps = scene_->steps_of(std::vector(rounds.begin(), rounds.end()));
  finding.usual = to_nanos(trimmed_mean(usual));
  finding.time = to_nanos(trimmed_mean(usual) + trimmed_mean(work().at(spots)));
  finding.high_rounds = rounds.size();
  finding.rounds = work().of(spots.front().peer).size();
  finding.peer_count = std::ssize(lanes_) - 1;
  // Without steps, a range has only its total, which says nothing of some rounds.
  if (group_->has_steps() || spots.size() == finding.rounds) {
    finding.culprit = ranges_.find_culprit(spots);
    causes_.explain(finding, spots);
  }
  return finding;
}

std::optional<Evidence::OnHost> Evidence::trace_on_host(std::size_t peer, const Finding& finding) {
  const std::optional<Culprit>& culprit = finding.culprit;
  if (!culprit || culprit->on_device || !group_->has_steps() ||
      !group_->figures(group_->spots_of(peer).front())->times.compute)
    return std::nullopt;
  const Excess& excess = ranges_.of(scene_->index_of(culprit->range), Measure::kHost);
  const double bar = std::max(static_cast<double>(culprit->excess) / 2, 4 * excess.noise());
  OnHost found;
  for (std::size_t other = 0; other < excess.peers(); ++other) {
    for (std::size_t round = 0; round < excess.steps(); ++round) {
      if (!(excess.at(other, round) > bar)) continue;
      if (other == peer) found.rounds.push_back(round);
      found.elsewhere += other != peer && !is_suspect_[other] ? 1 : 0;
    }
  }
  return found.rounds.empty() ? std::nullopt : std::optional(found);
}

std::optional<Arrivals> Evidence::count_arrivals(std::span<const RankStep> spots) const {
  const Job& job = scene_->timeline.job();
  const JobRank& rank = group_->peer(spots.front().peer);
  const auto wait_at = [&](RankStep spot, std::vector<double>& waits) {
    const StepFigures* figures = group_->figures(spot);
    if (figures != nullptr && figures->times.exposed_wait)
      waits.push_back(static_cast<double>(figures->times.exposed_wait.value_or(0)));
  };
  std::set<std::optional<StepId>> steps;
  std::vector<double> own_waits;
  std::vector<double> peer_waits;
  for (const RankStep spot : spots) {
    steps.insert(group_->step_at(spot));
    wait_at(spot, own_waits);
    for (std::size_t peer = 0, asked = 0; peer < group_->size() && asked < kEnoughPeers; ++peer) {
      if (is_suspect_[peer]) continue;
      ++asked;
      wait_at({peer, spot.step}, peer_waits);
    }
  }
  Arrivals arrivals;
  double by_chance = 0;
  const Outcomes& outcomes = job.outcomes_of(rank);
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    if (!outcomes[i].is_matched() || !steps.contains(rank.by_step.collectives[i].step)) continue;
    const Match& match = job.matching.matches[outcomes[i].match];
    ++arrivals.collectives;
    arrivals.last_at += match.last == job.index_of(rank) ? 1 : 0;
    by_chance += 1.0 / match.count;
  }
  if (arrivals.collectives == 0 || own_waits.empty() || peer_waits.empty()) return std::nullopt;
  arrivals.is_beyond_chance =
      is_beyond_chance(arrivals.last_at, arrivals.collectives, by_chance, 1);
  arrivals.own_wait = to_nanos(median(own_waits));
  arrivals.peers_wait = to_nanos(median(peer_waits));
  return arrivals;
}

std::optional<double> Evidence::token_ratio(std::size_t peer) const {
  const Job& job = scene_->timeline.job();
  const std::optional<double> own = mean_all_to_all(job, group_->peer(peer));
  if (own.value_or(0) == 0) return own;
  std::vector<double> others;
  for (const std::size_t lane : references(peer))
    others.push_back(mean_all_to_all(job, scene_->timeline.rank(lane)).value_or(0));
  const double usual = trimmed_mean(std::move(others));
  return usual > 0 ? std::optional(own.value_or(0) / usual) : std::nullopt;
}

}  // namespace stepwatch

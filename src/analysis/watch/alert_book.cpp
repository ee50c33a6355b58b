#include "analysis/watch/alert_book.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>
#include <set>

#include "base/sort_rows.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

/// Well above what a finding needs, so that one at the edge does not come and go.
constexpr double kLeastAlertShare = 0.04;
/// In steps. The smaller a finding, the longer it has to last.
constexpr double kLeastTotalLoss = 0.8;
constexpr std::size_t kLeastSlowSteps = 10;
constexpr std::size_t kLeastScatteredSteps = 15;
constexpr int kMostDoublings = 5;
constexpr double kLongestMemory = 5000;
constexpr std::size_t kMostOldEpisodes = 16;
constexpr std::size_t kMostRaised = 32;

bool is_pause(const Finding& finding) {
  return finding.kind == Finding::Kind::kStall || finding.kind == Finding::Kind::kPeriodic;
}

/// A rank that is late only now and then may have had a checkpoint, a collection and bad luck.
Finding as_stall_if_rare(Finding finding) {
  if (finding.kind == Finding::Kind::kSlowRank && finding.pattern == Finding::Pattern::kSomeSteps &&
      finding.steps.size() < kLeastScatteredSteps)
    finding.kind = Finding::Kind::kStall;
  return finding;
}

double steps_between(StepId from, StepId to, double stride) {
  return (static_cast<double>(to) - static_cast<double>(from)) / stride;
}

/// A pause can spill over into the next step.
std::size_t count_occasions(const Finding& finding, double stride) {
  std::size_t count = finding.steps.size();
  for (std::size_t i = 1; i < finding.steps.size() && is_pause(finding); ++i)
    count -= steps_between(finding.steps[i - 1], finding.steps[i], stride) < 1.5 ? 1 : 0;
  return count;
}

std::size_t least_occasions(Finding::Kind kind) {
  using enum Finding::Kind;
  switch (kind) {
    case kPeriodic: return 2;
    case kStall: return 3;
    case kSlowRank: return kLeastSlowSteps;
    // It comes after a slow rank has had its chance to explain it.
    case kSlowdown: return 14;
    default: return 20;
  }
}

double least_patience(Finding::Kind kind) {
  using enum Finding::Kind;
  switch (kind) {
    case kSlowRank:
    case kSlowdown: return 12;
    case kStall:
    case kPeriodic: return 100;
    default: return 30;
  }
}

bool is_proven(const Finding& finding, double stride) {
  const std::size_t steps =
      finding.pattern == Finding::Pattern::kSomeSteps ? finding.rounds : finding.steps.size();
  return is_costly_enough(finding) &&
         count_occasions(finding, stride) >= least_occasions(finding.kind) &&
         finding.gain.share * static_cast<double>(steps) >= kLeastTotalLoss;
}

}  // namespace

bool names_module(const Finding& finding) {
  return finding.culprit && finding.culprit->range.domain == kModuleDomain;
}

bool is_costly_enough(const Finding& finding) { return finding.gain.share >= kLeastAlertShare; }

double AlertBook::Track::patience(double stride) const {
  const std::vector<StepId>& steps = latest.steps;
  double patience = least_patience(latest.kind);
  if (latest.pattern == Finding::Pattern::kSomeSteps && steps.size() > 1) {
    const double gap =
        steps_between(steps.front(), steps.back(), stride) / static_cast<double>(steps.size() - 1);
    // What comes at random is often much further apart than on average.
    patience = std::max(patience, (latest.kind == Finding::Kind::kPeriodic ? 2.5 : 6) * gap);
  }
  // What has come back before will do so again.
  return as_raised ? std::ldexp(patience, std::min(raisings - 1, kMostDoublings)) : patience;
}

/// Returns the finding over as many of the earlier episodes as leave it costly enough.
Finding AlertBook::add_episodes(Track& track, Finding finding, const Window& window) {
  const auto judged = static_cast<double>(window.steps.size());
  const auto per_step = static_cast<double>(finding.gain.per_step.value_or(0));
  std::map<StepId, Episode>& episodes = track.episodes;
  for (const StepId step : finding.steps)
    episodes[step] = {per_step * judged / static_cast<double>(finding.steps.size()), finding.ranks};
  auto first = episodes.lower_bound(std::min(window.steps.front(), finding.steps.front()));
  while (std::cmp_greater(std::distance(episodes.begin(), first), kMostOldEpisodes))
    episodes.erase(episodes.begin());

  const double usual = std::max(1.0, mean(window.lengths) - per_step);
  for (auto from = episodes.begin();; ++from) {
    finding.steps.clear();
    double loss = 0;
    std::set<Rank> ranks;
    for (const auto& [step, episode] : std::ranges::subrange(from, episodes.end())) {
      finding.steps.push_back(step);
      loss += episode.loss;
      ranks.insert(episode.ranks.begin(), episode.ranks.end());
    }
    const auto count = static_cast<double>(finding.steps.size());
    const double span =
        std::max(judged, steps_between(from->first, finding.steps.back(), window.stride()) * count /
                             std::max(1.0, count - 1));
    finding.gain = {to_nanos(loss / span), loss / (usual * span + loss), finding.gain.is_hidden};
    if (from != first && !is_costly_enough(finding)) continue;
    if (!std::ranges::equal(ranks, finding.ranks)) {
      finding.host.clear();
      finding.stage.reset();
    }
    finding.ranks.assign(ranks.begin(), ranks.end());
    finding.pattern = Finding::Pattern::kSomeSteps;
    finding.high_rounds = finding.steps.size();
    finding.rounds = static_cast<std::size_t>(span);
    return finding;
  }
}

void AlertBook::take(std::span<const Finding> findings, const Window& window, bool is_last) {
  if (window.steps.empty()) return;
  ++windows_;
  const StepId now = window.steps.back();
  const double stride = window.stride();
  const auto is_over = [&](const Track& track) {
    return steps_between(track.latest.steps.back(), now, stride) > track.patience(stride);
  };

  std::size_t count = raised().size();
  for (const Finding& finding : findings | std::views::transform(as_stall_if_rare)) {
    if (finding.steps.empty()) continue;
    const bool moves = finding.kind == Finding::Kind::kStall;
    Track& track =
        tracks_[{finding.kind, moves ? std::vector<Rank>() : finding.ranks, finding.ranks.empty()}];
    if (track.window == windows_) continue;
    track.sightings =
        std::exchange(track.window, windows_) + 1 == windows_ ? track.sightings + 1 : 1;
    track.latest = is_pause(finding) ? add_episodes(track, finding, window) : finding;
    if (!track.as_raised || is_pause(finding) ||
        (names_module(finding) && !names_module(track.shown)))
      track.shown = track.latest;
    track.shown.gain = track.latest.gain;
    if (track.as_raised || count >= kMostRaised || (track.sightings < 2 && !is_last) ||
        is_over(track) || !is_proven(track.latest, stride))
      continue;
    ++count;
    ++track.raisings;
    news_.push_back({Alert::State::kRaised, track.as_raised.emplace(track.latest)});
  }
  for (auto& [subject, track] : tracks_) {
    if (is_over(track)) clear(track.as_raised);
  }
  std::erase_if(tracks_, [&](const auto& entry) {
    const Track& track = entry.second;
    return !track.as_raised &&
           steps_between(track.latest.steps.back(), now, stride) > kLongestMemory;
  });
}

void AlertBook::take_stop(const std::optional<Finding>& stop) {
  if (!stop) return clear(stop_);
  // What fails later is mostly a victim, so only a new root is news, or the death of one.
  const bool has_new_root =
      stop_ && !stop->ranks.empty() &&
      (stop->kind > stop_->kind ||
       std::ranges::find_first_of(stop->ranks, stop_->ranks) == stop->ranks.end());
  if (has_new_root) clear(stop_);
  if (!stop_) news_.push_back({Alert::State::kRaised, stop_.emplace(*stop)});
}

void AlertBook::clear(std::optional<Finding>& raised) {
  if (raised) news_.push_back({Alert::State::kCleared, std::move(*raised)});
  raised.reset();
}

void AlertBook::close() {
  clear(stop_);
  for (auto& [subject, track] : tracks_) clear(track.as_raised);
  tracks_.clear();
}

std::vector<Finding> AlertBook::raised() const {
  std::vector<Finding> findings;
  for (const auto& [subject, track] : tracks_) {
    if (track.as_raised) findings.push_back(track.shown);
  }
  sort_rows(findings, std::greater{}, [](const Finding& one) { return one.gain.share; });
  if (stop_) findings.insert(findings.begin(), *stop_);
  return findings;
}

}  // namespace stepwatch

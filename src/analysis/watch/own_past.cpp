#include "analysis/watch/own_past.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "table/statistics.h"

namespace stepwatch {
namespace {

/// All but one of so many of the latest steps must be long.
constexpr std::size_t kRecentSteps = 10;
constexpr std::size_t kLeastStretch = 8;
constexpr std::size_t kSettledStretch = 32;
/// Healthy jobs wander by half of this.
constexpr double kLeastSlowdown = 0.1;

bool is_about_ranks(const Finding& finding) {
  using enum Finding::Kind;
  return finding.kind == kSlowRank || finding.kind == kSlowLink ||
         (finding.kind == kImbalance && !finding.ranks.empty());
}

/// Whether it is in the median of the latest steps.
bool holds_lately(const Finding& finding, const Window& window) {
  const StepId recent = window.steps[window.steps.size() - kRecentSteps];
  return std::cmp_greater(finding.steps.end() - std::ranges::lower_bound(finding.steps, recent),
                          kRecentSteps / 2);
}

}  // namespace

double OwnPast::Stretch::upper_bound() const {
  return length + 3 * deviation / std::sqrt(static_cast<double>(steps));
}

double OwnPast::Stretch::bar() const {
  return length + std::max(kLeastSlowdown / 2 * length, 2 * deviation);
}

void OwnPast::remember(const Window& window) {
  if (window.steps.size() < kRecentSteps + kLeastStretch) return;
  const std::size_t count = window.steps.size() - kRecentSteps;
  const std::vector lengths(window.lengths.begin(),
                            window.lengths.begin() + static_cast<std::ptrdiff_t>(count));
  Stretch stretch{median(lengths), robust_deviation(lengths), count};
  // The first few steps say too little of the noise.
  const bool knows_more = quickest_ && quickest_->steps < std::min(count, kSettledStretch) &&
                          stretch.length < quickest_->bar() && !onset_;
  if (quickest_ && !knows_more && stretch.upper_bound() >= quickest_->upper_bound()) return;
  for (const JobRank& rank : window.job.ranks) {
    stretch.work[rank.rank] =
        recent_median(std::span(window.work[window.job.index_of(rank)]).first(count), count);
  }
  quickest_ = std::move(stretch);
}

void OwnPast::attribute(const Window& window, const Verdict& verdict, const Stretch& past,
                        Finding& finding) {
  const std::vector<JobRank>& ranks = window.job.ranks;
  std::vector<double> growths;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    const auto before = past.work.find(ranks[i].rank);
    if (before == past.work.end()) return;
    growths.push_back(recent_median(window.work[i], kRecentSteps) - before->second);
    if (std::isnan(growths.back())) return;
  }
  // Otherwise what looks like work may be waiting.
  if (verdict.reach != Verdict::Reach::kJudged || !verdict.blind_spots.empty()) return;
  const double most = std::ranges::max(growths);
  if (most < static_cast<double>(finding.time - finding.usual) / 2) return;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (growths[i] > most / 4) finding.grown_ranks.push_back(ranks[i].rank);
  }
  if (2 * finding.grown_ranks.size() > ranks.size()) finding.grown_ranks.clear();
  if (finding.grown_ranks.size() != 1 ||
      !std::ranges::binary_search(verdict.without_peers, finding.grown_ranks.front()))
    return;
  const JobRank& rank = ranks[std::ranges::max_element(growths) - growths.begin()];
  finding.kind = Finding::Kind::kSlowRank;
  finding.ranks = {rank.rank};
  finding.host = rank.origin.host;
  finding.stage = rank.stage;
  finding.usual = to_nanos(past.work.at(rank.rank));
  finding.time = finding.usual + to_nanos(most);
}

std::optional<Finding> OwnPast::examine(const Window& window, const Verdict& verdict) {
  remember(window);
  if (!quickest_ || window.steps.size() < kRecentSteps) return std::nullopt;
  const Stretch& past = *quickest_;
  const auto is_long = [&](double length) { return length > past.bar(); };
  const double length = recent_median(window.lengths, kRecentSteps);
  const double rise = length - past.length;
  const bool has_risen =
      rise >= std::max(kLeastSlowdown * past.length, 3 * past.deviation) &&
      std::cmp_greater_equal(
          std::ranges::count_if(std::span(window.lengths).last(kRecentSteps), is_long) + 1,
          kRecentSteps);
  if (!has_risen && !(onset_ && is_long(length))) {
    onset_.reset();
    culprit_.reset();
    is_reported_ = false;
    return std::nullopt;
  }
  std::size_t first = window.steps.size() - kRecentSteps;
  while (first > 0 && is_long(window.lengths[first - 1])) --first;
  while (!onset_ && !is_long(window.lengths[first])) ++first;
  const StepId onset = onset_.emplace(std::min(onset_.value_or(INT64_MAX), window.steps[first]));

  double explained = 0;
  for (const Finding& other : verdict.findings) {
    if (is_about_ranks(other) && holds_lately(other, window))
      explained += static_cast<double>(other.gain.per_step.value_or(0));
    if (other.kind == Finding::Kind::kSlowdown && other.culprit) culprit_ = other.culprit;
  }
  // Gains can be too low, so what they leave over is a slowdown only if it was there before them.
  const double rest = rise - explained;
  is_reported_ = explained <= rise / 2 || (is_reported_ && is_long(past.length + rest));
  if (!is_reported_) return std::nullopt;
  Finding finding{.kind = Finding::Kind::kSlowdown,
                  .culprit = culprit_,
                  .pattern = Finding::Pattern::kSinceFirstStep,
                  .steps = {onset},
                  .gain = {to_nanos(rest), rest / length},
                  .time = to_nanos(length),
                  .usual = to_nanos(past.length)};
  finding.steps.insert(finding.steps.end(), std::ranges::upper_bound(window.steps, onset),
                       window.steps.end());
  attribute(window, verdict, past, finding);
  return finding;
}

}  // namespace stepwatch

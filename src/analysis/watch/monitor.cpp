#include "analysis/watch/monitor.h"

#include <algorithm>
#include <cmath>

#include "analysis/findings/judge.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

constexpr std::size_t kStepsOfPace = 10;
constexpr std::size_t kWindowsOfDoubt = 4;
constexpr std::size_t kMostLengths = 400;

std::vector<RankLoad> measure_loads(const Window& window, const Verdict& verdict, double length) {
  const std::vector<std::size_t> groups = verdict.groups_of(window.job.ranks);
  std::vector<std::vector<double>> by_group(verdict.peer_groups.size() + 1);
  std::vector<RankLoad> loads;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    loads.push_back({window.job.ranks[i].rank, recent_median(window.work[i], kStepsOfPace)});
    if (!std::isnan(loads.back().excess)) by_group[groups[i]].push_back(loads.back().excess);
  }
  by_group.back().clear();
  std::vector<double> usual;
  for (std::vector<double>& work : by_group) {
    std::ranges::sort(work);
    usual.push_back(work.empty() || verdict.cannot_tell() ? kUnknown : work[(work.size() - 1) / 2]);
  }
  for (std::size_t i = 0; i < groups.size(); ++i)
    loads[i].excess = (loads[i].excess - usual[groups[i]]) / std::max(length, 1.0);
  return loads;
}

bool may_be_in_module(const Finding& finding) {
  return finding.kind == Finding::Kind::kSlowRank && is_costly_enough(finding) &&
         finding.pattern != Finding::Pattern::kSomeSteps && finding.cause != Cause::kInput &&
         finding.cause != Cause::kGc && !names_module(finding);
}

}  // namespace

void Monitor::update_pace(const Window& window, const Verdict& verdict) {
  for (std::size_t i = 0; i < window.steps.size(); ++i) {
    if (window.steps[i] <= latest_step_) continue;
    pace_.lengths.push_back(window.lengths[i]);
    if (pace_.lengths.size() > kMostLengths) pace_.lengths.pop_front();
    ++steps_seen_;
  }
  latest_step_ = std::max(latest_step_.value_or(INT64_MIN), window.steps.back());
  const double length = recent_median(window.lengths, kStepsOfPace);
  pace_.step_time = to_nanos(length);
  pace_.loads = measure_loads(window, verdict, length);
  doubtful_windows_ = verdict.cannot_tell() ? doubtful_windows_ + 1 : 0;
  pace_.doubt = doubtful_windows_ >= kWindowsOfDoubt ? doubt_of(verdict) : "";
}

std::vector<Rank> Monitor::choose_for_detail(const Verdict& verdict) {
  std::erase_if(detailed_at_,
                [&](const auto& asked) { return steps_seen_ - asked.second >= kWindowSteps; });
  const auto is_among = [](std::span<const Finding> findings, Rank rank) {
    return std::ranges::any_of(findings, [&](const Finding& one) {
      return one.kind == Finding::Kind::kSlowRank && one.rank() == rank;
    });
  };
  const std::vector<Finding> raised = book_.raised();
  for (const Finding& finding : verdict.findings) {
    if (!may_be_in_module(finding) || is_among(raised, finding.rank()) ||
        detailed_at_.contains(finding.rank()))
      continue;
    for (const std::vector<Rank>& group : verdict.peer_groups) {
      if (!std::ranges::binary_search(group, finding.rank())) continue;
      const auto peer =
          std::ranges::find_if(group, [&](Rank rank) { return !is_among(verdict.findings, rank); });
      if (peer == group.end()) break;
      detailed_at_[finding.rank()] = steps_seen_;
      return {finding.rank(), *peer};
    }
  }
  return {};
}

std::vector<Rank> Monitor::take(const Window& window, bool is_last) {
  if (window.steps.empty()) return {};
  const Verdict verdict = judge(window.job);
  update_pace(window, verdict);
  std::vector<Finding> findings = verdict.findings;
  // Its own would be gone once the window has passed its onset.
  std::erase_if(findings, [](const Finding& one) { return one.kind == Finding::Kind::kSlowdown; });
  if (auto slower = past_.examine(window, verdict)) findings.push_back(std::move(*slower));
  book_.take(findings, window, is_last);
  return choose_for_detail(verdict);
}

}  // namespace stepwatch

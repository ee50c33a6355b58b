#include "sim/watching.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/sort_rows.h"
#include "sim/evaluation.h"

namespace stepwatch::sim {
namespace {

/// The steps from `wanted.start` to `wanted.end`, with `shift` added to their numbers.
CaptureDigest cut_out(const CaptureDigest& whole, Interval wanted, StepId shift) {
  CaptureDigest part{whole.rank, whole.source, whole.origin, whole.name_table};
  const auto copy = [&](const auto& from, auto& to, auto step_of) {
    auto item = std::ranges::lower_bound(from, std::optional(wanted.start), {}, step_of);
    for (; item != from.end() && step_of(*item) <= wanted.end; ++item)
      step_of(to.emplace_back(*item)) = step_of(*item).value_or(0) + shift;
  };
  const auto own_step = [](auto& item) -> auto& { return item.step; };
  const RankSteps& all = whole.by_step;
  RankSteps& some = part.by_step;
  copy(all.steps, some.steps, own_step);
  copy(all.collectives, some.collectives, own_step);
  copy(all.cells, some.cells, [](auto& cell) -> auto& { return cell.row.step; });
  const Interval time{some.steps.front().window_start,
                      some.steps.back().window_start + some.steps.back().length()};
  std::ranges::copy_if(all.gaps, std::back_inserter(some.gaps),
                       [&](Interval gap) { return time.contains(gap.start); });
  some.held = all.held * std::ssize(some.steps) / std::ssize(all.steps);
  return part;
}

}  // namespace

void Watching::add(const Scenario& scenario) {
  constexpr auto kWindow = static_cast<StepId>(kWindowSteps);
  constexpr auto kBetween = static_cast<StepId>(kStepsBetweenWindows);
  Warnings warnings;
  auto [totals, captures] = digests_of(simulate(scenario), warnings);
  for (CaptureDigest& whole : captures) {
    sort_rows(whole.by_step.collectives, {}, &Collective::step);
    put_in_order(whole.by_step.cells);
  }
  const StepId seen = steps_ > 0 ? kWindow : 0;
  const StepId shift = steps_ - seen;
  for (StepId last = seen + kBetween; last <= scenario.steps; last += kBetween) {
    NameTotals names{.groups = totals.groups};
    for (const auto& [name, times] : totals.ranges) names.ranges.try_emplace(name);
    std::vector<CaptureDigest> parts;
    for (const CaptureDigest& whole : captures)
      parts.push_back(cut_out(whole, {last - kWindow, last}, shift));
    monitor_.take(make_window(std::move(names), std::move(parts)));
    steps_ = last + shift;
    for (Alert& alert : monitor_.book().take_news())
      alerts_.emplace_back(std::move(alert)).step = steps_;
  }
}

}  // namespace stepwatch::sim

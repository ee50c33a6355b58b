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
  const auto cut = [&](const auto& from, auto step_of) {
    std::vector<std::ranges::range_value_t<decltype(from)>> to;
    const auto copy_step = [&](auto item) { return std::optional(step_of(item)); };
    auto item = std::ranges::lower_bound(from, std::optional(wanted.start), {}, copy_step);
    for (; item != from.end() && copy_step(*item) <= wanted.end; ++item)
      step_of(to.emplace_back(*item)) = copy_step(*item).value_or(0) + shift;
    return to;
  };
  const auto own_step = [](auto& item) -> auto& { return item.step; };
  const RankSteps& all = whole.by_step;
  RankSteps& some = part.by_step;
  some.steps = cut(all.steps, own_step);
  some.collectives = Collectives(cut(all.collectives, own_step));
  some.cells = RangeCells(cut(all.cells, [](auto& cell) -> auto& { return cell.row.step; }));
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
    std::vector<Collective> collectives = whole.by_step.collectives.unpacked();
    sort_rows(collectives, {}, &Collective::step);
    whole.by_step.collectives = Collectives(std::move(collectives));
    std::vector<RangeCell> cells = whole.by_step.cells.unpacked();
    put_in_order(cells);
    whole.by_step.cells = RangeCells(std::move(cells));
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

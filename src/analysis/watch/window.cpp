#include "analysis/watch/window.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/job/waits.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

/// A host is seldom further ahead of its device, whose times come only when it gets there.
constexpr std::ptrdiff_t kMostPendingSteps = 8;

/// The first and the last.
Interval find_common_steps(std::span<const CaptureDigest> captures) {
  Interval common{INT64_MIN, INT64_MAX};
  for (const CaptureDigest& capture : captures) {
    const std::vector<StepFigures>& steps = capture.by_step.steps;
    auto last = std::ranges::find(steps.rbegin(), steps.rend(), false, &StepFigures::is_incomplete);
    if (last == steps.rend() || last - steps.rbegin() > kMostPendingSteps) last = steps.rbegin();
    // The first step may wait for what was issued before the capture.
    common = {std::max(common.start, steps[1].step.value_or(0)),
              std::min(common.end, last->step.value_or(0))};
  }
  return common;
}

void keep_steps(RankSteps& rank, Interval kept) {
  const auto is_outside = [kept](const auto& one) {
    return one.step < kept.start || one.step > kept.end;
  };
  std::erase_if(rank.steps, is_outside);
  std::vector<Collective> collectives = std::move(rank.collectives).unpacked();
  std::erase_if(collectives, is_outside);
  rank.collectives = Collectives(std::move(collectives));
  std::vector<RangeCell> cells = std::move(rank.cells).unpacked();
  std::erase_if(cells, [&](const RangeCell& cell) { return is_outside(cell.row); });
  rank.cells = RangeCells(std::move(cells));
}

}  // namespace

double Window::stride() const {
  if (steps.size() < 2) return 1;
  return (static_cast<double>(steps.back()) - static_cast<double>(steps.front())) /
         static_cast<double>(steps.size() - 1);
}

Window make_window(NameTotals totals, std::vector<CaptureDigest> captures) {
  const std::size_t count = captures.size();
  std::erase_if(captures, [](const CaptureDigest& one) { return one.by_step.steps.size() < 2; });
  const Interval common = find_common_steps(captures);
  if (captures.empty() || common.start > common.end) return {};
  for (CaptureDigest& capture : captures) keep_steps(capture.by_step, common);
  Warnings unheard;
  Window window{assemble_job(std::move(totals), std::move(captures), unheard)};
  measure_waits(window.job, window.job.ranks.size() < count, unheard);
  window.steps = choose_steps(window.job, 1).regular;
  window.work.resize(window.job.ranks.size());
  for (const StepId id : window.steps) {
    std::vector<double> lengths;
    for (const JobRank& rank : window.job.ranks) {
      const StepFigures* step = rank.find_step(id);
      if (step != nullptr) lengths.push_back(static_cast<double>(step->length()));
      window.work[window.job.index_of(rank)].push_back(
          step != nullptr && !step->is_incomplete && step->times.communication
              ? static_cast<double>(step->length() - *step->times.communication +
                                    step->times.overlap.value_or(0))
              : kUnknown);
    }
    window.lengths.push_back(median(std::move(lengths)));
  }
  return window;
}

double recent_median(std::span<const double> values, std::size_t count) {
  const std::span recent = values.last(std::min(count, values.size()));
  std::vector known(recent.begin(), recent.end());
  std::erase_if(known, [](double value) { return std::isnan(value); });
  return known.empty() ? kUnknown : median(std::move(known));
}

}  // namespace stepwatch

#include "analysis/findings/waiting.h"

#include <algorithm>

namespace stepwatch {
namespace {

/// Less communication than this, as a share of the step, is only calls that queue it.
constexpr double kVisibleCommunication = 0.01;

}  // namespace

Waiting::Waiting(const Job& job, const Peers& ranks) {
  double length = 0;
  double communication = 0;
  for (const JobRank* rank : ranks) {
    has_matches_ |= std::ranges::any_of(job.outcomes_of(*rank), &Outcome::is_matched);
    are_times_known_ &= std::ranges::none_of(rank->by_step.collectives, [&](const Collective& one) {
      return job.name_table.collectives[one.kind].timing == Timing::kLengthOnly;
    });
    for (const StepFigures& step : rank->by_step.steps) {
      length += static_cast<double>(step.length());
      communication += static_cast<double>(step.times.communication.value_or(0));
      are_times_known_ &= !step.has_only_sums() && step.devices <= 1;
    }
  }
  if (communication > kVisibleCommunication * length ||
      std::ranges::any_of(job.name_table.collectives, &CollectiveKind::is_tracked)) {
    // A profiler's sums can have communication without listing it.
    has_matches_ |= std::ranges::all_of(
        ranks, [](const JobRank* rank) { return rank->by_step.collectives.empty(); });
    return;
  }
  for (std::uint32_t range = 0; range < job.name_table.ranges.size(); ++range) {
    const std::string& name = job.name_table.ranges[range].name;
    if (sounds_like_waiting(name) && !is_collective_range(name) && name != kCommunicationRange)
      ranges_.push_back(range);
  }
  double in_all = 0;
  for (const JobRank* rank : ranks) {
    for (const StepFigures& step : rank->by_step.steps)
      in_all += static_cast<double>(in_ranges(*rank, step.step));
  }
  if (in_all <= kVisibleCommunication * length) ranges_.clear();
  are_times_known_ &= ranges_.empty();
}

Nanos Waiting::in_ranges(const JobRank& rank, std::optional<StepId> step) const {
  Nanos total = 0;
  for (const std::uint32_t range : ranges_) {
    if (const auto found = rank.find_cell(step, range))
      total = saturating_add(total, found->row.times.self.value_or(0));
  }
  return total;
}

Nanos Waiting::in_communication(const JobRank& rank, const StepFigures& step) const {
  return saturating_add(
      std::max<Nanos>(0, step.communication_on_any - step.times.overlap.value_or(0)),
      in_ranges(rank, step.step));
}

CollectiveCounts::CollectiveCounts(const Peers& peers) {
  std::map<StepId, std::vector<std::int64_t>> counts;
  for (const JobRank* rank : peers) {
    for (const StepFigures& figures : rank->by_step.steps) {
      if (const auto step = figures.step) counts[*step].push_back(figures.collectives);
    }
  }
  for (auto& [step, all] : counts) {
    const auto [least, most] = std::ranges::minmax(all);
    if (least == most) continue;
    std::ranges::sort(all);
    usual_[step] = {all[(all.size() - 1) / 2], all[all.size() / 2]};
  }
}

bool CollectiveCounts::lacks_some(const StepFigures& step) const {
  const auto usual = usual_.find(step.step);
  return usual != usual_.end() &&
         step.collectives < (step.collectives == 0 ? usual->second.second : usual->second.first);
}

}  // namespace stepwatch

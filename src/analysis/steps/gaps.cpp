#include "analysis/steps/gaps.h"

#include <algorithm>

#include "analysis/comm/collectives.h"
#include "base/interval_set.h"

namespace stepwatch {

Gaps::Gaps(const Profile& profile, std::span<const StepFigures> steps) : profile_(&profile) {
  constexpr Nanos kMostInStep = 100;
  if (profile.tasks.empty() || profile.has_only_sums) return;
  std::vector<Interval> times;
  for (const DeviceTask& task : profile.tasks) times.push_back(task.device);
  const IntervalSet busy(std::move(times));
  for (const StepFigures& step : steps) {
    const Nanos start = clamp_time(step.window_start - profile.origin.time_base);
    for (const Interval gap :
         busy.gaps_in({start, clamp_time(saturating_add(start, step.length()))})) {
      if (gap.length() > step.length() / kMostInStep) gaps_.push_back(gap);
    }
  }
  std::ranges::sort(gaps_);
  is_explained_.resize(gaps_.size());
}

void Gaps::explain(std::span<const Range> ranges) {
  if (gaps_.empty()) return;
  for (const Range& range : ranges) {
    // A host that is ahead begins the range before its device runs dry.
    const auto after = std::ranges::upper_bound(gaps_, range.host.end, {}, &Interval::start);
    if (after == gaps_.begin()) continue;
    const Interval gap = *std::prev(after);
    const Nanos shared = std::min(gap.end, range.host.end) - std::max(gap.start, range.host.start);
    if (shared > gap.length() / 2 && range.host.end - gap.end < gap.length() / 4 &&
        !sounds_like_waiting(profile_->names[range.label.name]))
      is_explained_[after - gaps_.begin() - 1] = true;
  }
}

Nanos Gaps::held() const {
  if (gaps_.empty()) return 0;
  std::vector<Interval> held;
  for (const DeviceTask& task : profile_->tasks) {
    const auto gap = std::ranges::lower_bound(gaps_, task.device.start, {}, &Interval::end);
    if (gap != gaps_.end() && gap->end == task.device.start && task.launch != kNoLaunch &&
        profile_->launch_sites[task.launch].time < gap->start + gap->length() / 10)
      held.push_back(*gap);
  }
  return union_length(held);
}

std::vector<Interval> Gaps::finish() const {
  std::vector<Interval> left;
  for (std::size_t i = 0; i < gaps_.size(); ++i) {
    if (is_explained_[i]) continue;
    left.push_back({by_host_clock(gaps_[i].start, profile_->origin),
                    by_host_clock(gaps_[i].end, profile_->origin)});
  }
  return left;
}

}  // namespace stepwatch

#include "model/step_index.h"

#include <algorithm>

namespace stepwatch {
namespace {

Nanos start_of(const Step& step) { return step.host.start; }

}  // namespace

StepIndex::StepIndex(std::span<const Step> steps) : steps_(steps.begin(), steps.end()) {
  if (!std::ranges::is_sorted(steps_, {}, start_of)) std::ranges::stable_sort(steps_, {}, start_of);
  Nanos latest = -kMaxTime;
  for (const Step& step : steps_) latest_end_.push_back(latest = std::max(latest, step.host.end));
}

const Step* StepIndex::containing(Nanos time) const {
  const auto begun = std::ranges::upper_bound(steps_, time, {}, start_of) - steps_.begin();
  for (auto i = begun - 1; i >= 0 && latest_end_[i] > time; --i) {
    if (steps_[i].host.contains(time)) return &steps_[i];
  }
  return nullptr;
}

Interval StepIndex::stretch_around(Nanos time) const {
  const auto next = std::ranges::upper_bound(steps_, time, {}, start_of);
  Interval stretch{-kMaxTime, next != steps_.end() ? next->host.start : kMaxTime};
  if (next == steps_.begin()) return stretch;
  const Step& latest = *(next - 1);
  const Nanos all_ended = latest_end_[next - steps_.begin() - 1];
  if (time < latest.host.end) return {latest.host.start, std::min(stretch.end, latest.host.end)};
  return time >= all_ended ? Interval{all_ended, stretch.end} : Interval{time, time + 1};
}

const Step* StepIndex::first_touching(Nanos time) const {
  const auto i = std::ranges::lower_bound(latest_end_, time) - latest_end_.begin();
  return i < std::ssize(steps_) && steps_[i].host.start <= time ? &steps_[i] : nullptr;
}

}  // namespace stepwatch

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "model/profile.h"

namespace stepwatch {

/// Finds the step that a host time falls in.
class StepIndex {
 public:
  explicit StepIndex(std::span<const Step> steps);

  /// The step with start <= time < end; where steps overlap, the one that began last.
  const Step* containing(Nanos time) const;

  /// Times around `time` for which `containing` gives the same answer.
  Interval stretch_around(Nanos time) const;

  /// The earliest step with start <= time <= end.
  const Step* first_touching(Nanos time) const;

  std::optional<StepId> id_at(Nanos time) const {
    const Step* step = containing(time);
    return step != nullptr ? std::optional(step->id) : std::nullopt;
  }

  /// In start order.
  std::span<const Step> steps() const { return steps_; }

 private:
  std::vector<Step> steps_;
  std::vector<Nanos> latest_end_;  // Of steps_[0..i].
};

/// The step that launched a task; empty outside every step, or if its launch is unknown.
inline std::optional<StepId> step_of(const DeviceTask& task, const Profile& profile,
                                     const StepIndex& steps) {
  if (task.launch == kNoLaunch) return std::nullopt;
  return steps.id_at(profile.launch_sites[task.launch].time);
}

}  // namespace stepwatch

#include "analysis/steps/windows.h"

#include <algorithm>
#include <utility>

namespace stepwatch {
namespace {

StepWindow find_whole_window(const Profile& profile) {
  Interval host = profile.extent.value_or(Interval{});
  // What the device did after the last of its tasks is unknown if the host went on launching.
  std::optional<Interval> device;
  for (const DeviceTask& task : profile.tasks) device = hull(device, task.device);
  for (const LostLaunch& lost : profile.lost_launches) {
    const Nanos time = lost.site.time;
    if (device && time > device->end) host.end = std::min(host.end, time);
  }
  host.end = std::max(host.start, host.end);
  return {host, hull(device, host)};
}

StepWindows find_step_windows(const Profile& profile, const StepIndex& steps) {
  StepWindows windows;
  for (const Step& step : steps.steps()) {
    const Nanos end = std::max(step.host.end, step.device_end.value_or(step.host.end));
    if (step.is_finished) windows[step.id] = {step.host, {step.host.start, end}};
  }
  for (const DeviceTask& task : profile.tasks) {
    const auto found = windows.find(step_of(task, profile, steps));
    if (found == windows.end()) continue;
    Nanos& end = found->second.time.end;
    end = std::max(end, task.device.end);
  }
  std::optional<Nanos> previous_end;
  std::optional<StepId> previous;
  for (const Step& step : steps.steps()) {
    if (!step.is_finished) continue;
    StepWindow& window = windows[step.id];
    Interval& time = window.time;
    time.start = std::max(time.start, previous_end.value_or(time.start));
    if (std::exchange(previous, step.id) == saturating_add(step.id, -1) && !profile.has_only_sums)
      window.gap = time.start - previous_end.value_or(time.start);
    previous_end = time.end = std::max(time.start, time.end);
  }
  return windows;
}

}  // namespace

StepWindows find_windows(const Profile& profile, const StepIndex& steps) {
  return profile.steps.empty() ? StepWindows{{std::nullopt, find_whole_window(profile)}}
                               : find_step_windows(profile, steps);
}

}  // namespace stepwatch

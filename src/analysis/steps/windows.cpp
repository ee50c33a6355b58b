#include "analysis/steps/windows.h"

#include <algorithm>

namespace stepwatch {
namespace {

using Windows = std::map<std::optional<StepId>, StepWindow>;

/// A capture that stops does not wait for its last few kernels.
constexpr std::int64_t kMostLostAtEnd = 2;
/// Elsewhere, a step can spare one launch in this many.
constexpr std::int64_t kLaunchesPerLoss = 100;

struct LaunchCounts {
  std::int64_t kept = 0;
  std::int64_t lost = 0;
  std::int64_t lost_at_end = 0;
  bool lacks_graph = false;
};

void count_losses(const Profile& profile, const StepIndex& steps, Windows& windows) {
  std::map<std::optional<StepId>, LaunchCounts> counts;
  Nanos last_kept = -kMaxTime;
  for (const LaunchSite& launch : profile.launch_sites) {
    ++counts[steps.id_at(launch.time)].kept;
    last_kept = std::max(last_kept, launch.time);
  }
  for (const auto& [launch, is_graph] : profile.lost_launches) {
    LaunchCounts& of_step = counts[steps.id_at(launch.time)];
    const bool is_at_end = launch.time > last_kept;
    ++(is_at_end ? of_step.lost_at_end : of_step.lost);
    of_step.lacks_graph |= is_graph && (!is_at_end || !profile.steps.empty());
  }
  for (auto& [id, window] : windows) {
    const auto [kept, lost, lost_at_end, lacks_graph] = counts[id];
    // A capture without steps is what it is, wherever it was cut.
    const bool may_end_early = kept > 0 && (!id || lost_at_end <= kMostLostAtEnd);
    if (lacks_graph || (lost + (may_end_early ? 0 : lost_at_end)) * kLaunchesPerLoss > kept)
      window.lost_launches = lost + lost_at_end;
  }
}

/// A step that seems to have launched nothing, while kernels without a launch ran, has lost its
/// launches.
void count_orphans(const Profile& profile, const StepIndex& steps, Windows& windows) {
  std::map<std::optional<StepId>, std::int64_t> orphans;
  for (const DeviceTask& task : profile.tasks) {
    if (task.launch == kNoLaunch && task.kind != TaskKind::kCopy)
      ++orphans[steps.id_at(task.device.start)];
  }
  for (const DeviceTask& task : profile.tasks) {
    if (!orphans.empty() && task.kind != TaskKind::kCopy)
      orphans.erase(step_of(task, profile, steps));
  }
  for (const auto& [id, count] : orphans) {
    if (const auto window = windows.find(id); window != windows.end())
      window->second.lost_launches += count;
  }
}

StepWindow find_whole_window(const Profile& profile) {
  Interval host = profile.extent.value_or(Interval{});
  // What the device did after the last of its tasks is unknown if the host went on launching.
  std::optional<Interval> device;
  for (const DeviceTask& task : profile.tasks) device = hull(device, task.device);
  for (const auto& [launch, is_graph] : profile.lost_launches) {
    if (device && launch.time > device->end) host.end = std::min(host.end, launch.time);
  }
  host.end = std::max(host.start, host.end);
  return {host, hull(device, host)};
}

Windows find_step_windows(const Profile& profile, const StepIndex& steps) {
  Windows windows;
  for (const Step& step : steps.steps()) {
    if (step.is_finished) windows[step.id] = {step.host, step.host};
  }
  for (const DeviceTask& task : profile.tasks) {
    const auto found = windows.find(step_of(task, profile, steps));
    if (found == windows.end()) continue;
    Nanos& end = found->second.time.end;
    end = std::max(end, task.device.end);
  }
  Nanos previous_end = -kMaxTime;
  for (const Step& step : steps.steps()) {
    if (!step.is_finished) continue;
    Interval& time = windows[step.id].time;
    time.start = std::max(time.start, previous_end);
    previous_end = time.end = std::max(time.start, time.end);
  }
  return windows;
}

}  // namespace

Windows find_windows(const Profile& profile, const StepIndex& steps) {
  Windows windows = profile.steps.empty() ? Windows{{std::nullopt, find_whole_window(profile)}}
                                          : find_step_windows(profile, steps);
  if (!profile.lost_launches.empty() && !profile.tasks.empty())
    count_losses(profile, steps, windows);
  count_orphans(profile, steps, windows);
  return windows;
}

}  // namespace stepwatch

#include "analysis/steps/breakdown.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "analysis/comm/collectives.h"
#include "analysis/steps/losses.h"
#include "analysis/steps/windows.h"
#include "base/interval_set.h"
#include "model/collective_names.h"

namespace stepwatch {
namespace {

using Tasks = std::vector<const DeviceTask*>;

/// A process often touches device 0 in passing. One that it drives has at least this share of the
/// busiest one's work.
constexpr double kLeastDeviceShare = 0.01;

struct Activity {
  StepFigures figures;
  Interval window;
  /// Collectives that block the host, where no task communicates.
  std::vector<Interval> host_communication;
  bool has_queued_collective = false;
  bool has_timed_collective = false;
  /// Of all devices.
  std::vector<Interval> collectives;
  // Of one device at a time.
  std::vector<Interval> compute;
  std::vector<Interval> communication;
  std::vector<Interval> copies;
};

using Activities = std::map<std::optional<StepId>, Activity>;

void add_device(const Tasks& tasks, const Profile& profile, const StepIndex& steps,
                Activities& activities) {
  std::vector<Interval> all;
  std::vector<Interval> kernels;
  for (const DeviceTask* task : tasks) {
    all.push_back(task->device);
    if (task->kind != TaskKind::kCopy) kernels.push_back(task->device);
    const auto step = activities.find(step_of(*task, profile, steps));
    if (step == activities.end()) continue;
    Activity& activity = step->second;
    const std::array by_kind = {&activity.compute, &activity.communication, &activity.copies};
    by_kind.at(static_cast<std::size_t>(task->kind))->push_back(task->device);
  }
  const IntervalSet busy(std::move(all));
  const IntervalSet in_kernels(std::move(kernels));
  for (auto& [id, activity] : activities) {
    StepFigures& figures = activity.figures;
    ++figures.devices;
    figures.compute_tasks += std::ssize(activity.compute);
    const IntervalSet compute(std::exchange(activity.compute, {}));
    const IntervalSet communication(
        std::exchange(activity.communication, activity.host_communication));
    const IntervalSet copies(std::exchange(activity.copies, {}));
    for (const Interval copy : copies.pieces())
      figures.copying = saturating_add(figures.copying, copy.length() - in_kernels.overlap(copy));
    add_known(figures.times.compute, compute.length());
    add_known(figures.times.communication, communication.length());
    add_known(figures.times.overlap, compute.overlap(communication));
    add_known(figures.times.idle, activity.window.length() - busy.overlap(activity.window));
  }
}

void add_common_idle(const Profile& profile, Activities& activities) {
  if (activities.empty() || activities.begin()->second.figures.devices == 1) return;
  std::vector<Interval> times;
  for (const DeviceTask& task : profile.tasks) times.push_back(task.device);
  const IntervalSet busy(std::move(times));
  for (auto& [id, activity] : activities)
    activity.figures.idle_on_all = activity.window.length() - busy.overlap(activity.window);
}

void add_collectives(const Profile& profile, std::span<const Collective> collectives,
                     std::span<const CollectiveKind> kinds, Activities& activities) {
  const bool are_on_host =
      std::ranges::count(profile.tasks, TaskKind::kCommunication, &DeviceTask::kind) == 0;
  for (const Collective& collective : collectives) {
    const auto step = activities.find(collective.step);
    if (step == activities.end()) continue;
    Activity& activity = step->second;
    ++activity.figures.collectives;
    activity.collectives.push_back(collective.time);
    if (!are_on_host) continue;
    activity.host_communication.push_back(kinds[collective.kind].is_tracked
                                              ? collective.ties.blocked.value_or(Interval{})
                                              : collective.time);
    const std::string_view name = profile.names[profile.host_collectives[collective.origin].name];
    const bool is_only_queued = kinds[collective.kind].timing == Timing::kOnlyQueued;
    activity.has_queued_collective |= is_only_queued;
    activity.has_timed_collective |= !is_only_queued && !is_blocking_range(name);
  }
  for (auto& [id, activity] : activities) activity.communication = activity.host_communication;
}

/// What precedes the first of several steps is the end of an iteration that the capture has cut.
void add_communication_in_gaps(const Profile& profile, const StepIndex& steps,
                               Activities& activities) {
  const std::span<const Step> all = steps.steps();
  if (all.empty() || (all.size() == 1 && !all.front().is_range) || profile.has_only_sums) return;
  const auto add = [&](Nanos launched, Interval time) {
    const auto next = std::ranges::upper_bound(all, launched, {},
                                               [](const Step& step) { return step.host.start; });
    const bool is_between = all.size() == 1 || (next != all.begin() && next != all.end());
    const auto step = activities.find(all.size() == 1 || !is_between ? all.front().id : next->id);
    if (!is_between || steps.containing(launched) != nullptr || step == activities.end()) return;
    if (!all.front().is_range && step->second.figures.gap == 0) return;
    Nanos& total = step->second.figures.communication_in_gap;
    total = saturating_add(total, time.length());
  };
  bool has_tasks = false;
  for (const DeviceTask& task : profile.tasks) {
    if (task.kind != TaskKind::kCommunication || task.launch == kNoLaunch) continue;
    has_tasks = true;
    add(profile.launch_sites[task.launch].time, task.device);
  }
  if (has_tasks) return;
  for (const HostCollective& call : profile.host_collectives)
    add(call.anchor(), call.tracking ? call.tracking->blocked.value_or(Interval{}) : call.host);
}

StepFigures conclude(Activity& activity) {
  StepFigures& figures = activity.figures;
  Breakdown& times = figures.times;
  if (figures.is_incomplete) {
    times = {.length = times.length, .host = times.host};
  } else if (figures.devices > 0) {
    for (auto* time : {&times.compute, &times.communication, &times.overlap, &times.idle})
      *time = time->value_or(0) / figures.devices;
    figures.copying /= figures.devices;
    if (figures.devices == 1) figures.idle_on_all = times.idle.value_or(0);
  } else if (!activity.has_queued_collective || activity.has_timed_collective) {
    times.communication = union_length(activity.host_communication);
  }
  figures.communication_on_any =
      figures.devices > 1 ? union_length(activity.collectives) : times.communication.value_or(0);
  return figures;
}

void take_stated_times(const Profile& profile, Activities& activities) {
  const auto nanos = [](double microseconds) {
    return to_nanos(std::max(0.0, 1e3 * microseconds));
  };
  for (const StatedBreakdown& stated : profile.stated_breakdowns) {
    const auto step = activities.find(stated.step);
    if (step == activities.end()) continue;
    step->second.figures.times = {
        .length = nanos(stated.computing + stated.communication_not_overlapped + stated.free),
        .compute = nanos(stated.computing),
        .communication = nanos(stated.communication),
        .overlap = nanos(stated.overlapped),
        .idle = nanos(stated.free)};
    step->second.figures.start.reset();
    step->second.figures.devices = 1;
  }
}

}  // namespace

std::vector<Tasks> split_by_device(const Profile& profile) {
  std::map<std::int16_t, double> work;
  double most_work = 0;
  for (const DeviceTask& task : profile.tasks) {
    if (task.device_id == kNoDevice || task.kind == TaskKind::kCopy) continue;
    most_work =
        std::max(most_work, work[task.device_id] += static_cast<double>(task.device.length()));
  }
  std::erase_if(work, [&](const auto& one) { return one.second < kLeastDeviceShare * most_work; });
  std::vector<Tasks> devices(std::max<std::size_t>(work.size(), 1));
  auto device = work.begin();
  for (Tasks& tasks : devices) {
    for (const DeviceTask& task : profile.tasks) {
      if (devices.size() == 1 || task.device_id == kNoDevice || task.device_id == device->first)
        tasks.push_back(&task);
    }
    if (device != work.end()) ++device;
  }
  return devices;
}

std::vector<StepFigures> break_down(const Profile& profile, const StepIndex& steps,
                                    std::span<const Collective> collectives,
                                    std::span<const CollectiveKind> kinds) {
  Activities activities;
  const StepWindows windows = find_windows(profile, steps);
  const auto incomplete = find_incomplete_steps(profile, steps, windows);
  for (const auto& [id, window] : windows) {
    activities[id] = {.figures = {.step = id,
                                  .start = window.host.start + profile.origin.time_base,
                                  .window_start = by_host_clock(window.time.start, profile.origin),
                                  .times = {window.time.length(), window.host.length()},
                                  .is_incomplete = incomplete.contains(id),
                                  .gap = window.gap},
                      .window = window.time};
  }
  for (const Step& step : steps.steps()) {
    if (step.is_finished) activities[step.id].figures.captures_graph = step.captures_graph;
  }
  add_communication_in_gaps(profile, steps, activities);
  add_collectives(profile, collectives, kinds, activities);
  if (profile.has_only_sums) {
    take_stated_times(profile, activities);
  } else if (!profile.tasks.empty()) {
    for (const Tasks& tasks : split_by_device(profile))
      add_device(tasks, profile, steps, activities);
    add_common_idle(profile, activities);
  }
  std::vector<StepFigures> figures;
  for (auto& [id, activity] : activities) figures.push_back(conclude(activity));
  return figures;
}

}  // namespace stepwatch

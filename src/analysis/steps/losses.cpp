#include "analysis/steps/losses.h"

#include <algorithm>
#include <map>
#include <utility>

#include "model/collective_names.h"

namespace stepwatch {
namespace {

/// A capture that stops does not wait for its last few kernels.
constexpr std::int64_t kFew = 2;
/// Elsewhere, a step can spare one launch in this many.
constexpr std::int64_t kLaunchesPerLoss = 100;
/// A task that starts within this of its launch did not have to queue.
constexpr Nanos kPromptStart = 1'000'000;

struct Losses {
  std::int64_t launches = 0;
  std::int64_t kernels = 0;
  std::int64_t lost = 0;
  std::int64_t lost_at_end = 0;
  /// Kernels that ran in the step without a launch, and those of them that it must have launched.
  std::int64_t orphans = 0;
  std::int64_t own_orphans = 0;
  bool lacks_graph_or_collective = false;
  Nanos last_kept = -kMaxTime;
  Nanos last_lost = -kMaxTime;
  /// From its launch to its start, of the task that was launched first.
  std::optional<Interval> first_queueing;

  bool are_too_many(bool is_whole_capture) const {
    // A capture without steps is what it is, wherever it was cut.
    const bool may_end_early = launches > 0 && (is_whole_capture || lost_at_end <= kFew);
    const std::int64_t count =
        lost + (may_end_early ? 0 : lost_at_end) + (own_orphans > kFew ? own_orphans : 0);
    return lacks_graph_or_collective || count * kLaunchesPerLoss > launches ||
           (orphans > 0 && kernels == 0);
  }
};

using LossesByStep = std::map<std::optional<StepId>, Losses>;

void count_lost_tasks(const Profile& profile, const StepIndex& steps, LossesByStep& losses) {
  Nanos last_kept = -kMaxTime;
  for (const LaunchSite& launch : profile.launch_sites) ++losses[steps.id_at(launch.time)].launches;
  for (const DeviceTask& task : profile.tasks) {
    if (task.launch == kNoLaunch) continue;
    const Interval queueing{profile.launch_sites[task.launch].time, task.device.start};
    Losses& of_step = losses[steps.id_at(queueing.start)];
    of_step.kernels += task.kind != TaskKind::kCopy ? 1 : 0;
    of_step.last_kept = std::max(of_step.last_kept, queueing.start);
    of_step.first_queueing = std::min(of_step.first_queueing.value_or(queueing), queueing);
    last_kept = std::max(last_kept, queueing.start);
  }
  for (const auto& [launch, is_graph, is_collective] : profile.lost_launches) {
    Losses& of_step = losses[steps.id_at(launch.time)];
    const bool is_at_end = launch.time > last_kept;
    ++(is_at_end ? of_step.lost_at_end : of_step.lost);
    of_step.lacks_graph_or_collective |=
        is_at_end ? is_graph && !profile.steps.empty() : is_graph || is_collective;
    of_step.last_lost = std::max(of_step.last_lost, launch.time);
  }
}

/// A task without a launch was queued before the capture only if it precedes those of its stream
/// that have one. On a stream that has none, it would at least have run by the second step.
void count_lost_launches(const Profile& profile, const StepWindows& windows, LossesByStep& losses) {
  std::map<Nanos, StepId> by_end;
  for (const auto& [id, window] : windows) by_end.emplace(window.time.end, id.value_or(0));
  std::map<std::pair<std::int16_t, std::int32_t>, Nanos> first_launched;
  for (const DeviceTask& task : profile.tasks) {
    if (task.launch == kNoLaunch) continue;
    Nanos& first =
        first_launched.try_emplace({task.device_id, task.stream}, kMaxTime).first->second;
    first = std::min(first, task.device.start);
  }
  for (const DeviceTask& task : profile.tasks) {
    if (task.launch != kNoLaunch || task.kind == TaskKind::kCopy) continue;
    const auto step = by_end.upper_bound(task.device.start);
    if (step == by_end.end() || !windows.at(step->second).time.contains(task.device.start))
      continue;
    Losses& of_step = losses[step->second];
    ++of_step.orphans;
    const auto first = first_launched.find({task.device_id, task.stream});
    if (task.device.start < (first != first_launched.end() ? first->second : by_end.begin()->first))
      continue;
    ++of_step.own_orphans;
    of_step.lacks_graph_or_collective |= task.kind == TaskKind::kCommunication;
  }
}

/// Its collectives are on the host, and so are whole whatever became of the device.
bool needs_no_device(const Profile& profile) {
  return profile.tasks.empty() &&
         std::ranges::any_of(profile.host_collectives, [&](const HostCollective& one) {
           return is_blocking_range(profile.names[one.name]);
         });
}

}  // namespace

std::set<std::optional<StepId>> find_incomplete_steps(const Profile& profile,
                                                      const StepIndex& steps,
                                                      const StepWindows& windows) {
  const bool has_orphans = !profile.steps.empty() &&
                           std::ranges::count(profile.tasks, kNoLaunch, &DeviceTask::launch) > 0;
  std::set<std::optional<StepId>> incomplete;
  for (const Step& step : steps.steps()) {
    if (step.lacks_waits) incomplete.insert(step.id);
  }
  if ((profile.lost_launches.empty() && !has_orphans) || needs_no_device(profile))
    return incomplete;
  LossesByStep losses;
  count_lost_tasks(profile, steps, losses);
  if (has_orphans) count_lost_launches(profile, windows, losses);

  if (profile.steps.empty() && losses[std::nullopt].are_too_many(true))
    incomplete.insert(std::nullopt);
  // Where a step's end is unknown, so is the start of the next, if the device was still behind.
  bool is_start_unknown = false;
  for (const Step& step : steps.steps()) {
    const Losses& of_step = losses[step.id];
    const bool lacks_tasks = of_step.are_too_many(false);
    if (lacks_tasks ||
        (is_start_unknown && of_step.first_queueing.value_or(Interval{}).length() > kPromptStart))
      incomplete.insert(step.id);
    is_start_unknown = lacks_tasks && of_step.last_lost > of_step.last_kept;
  }
  return incomplete;
}

}  // namespace stepwatch

#include "analysis/ranges/device_time.h"

#include <algorithm>

#include "base/interval_set.h"
#include "model/launch_times.h"

namespace stepwatch {

LaunchedTasks::LaunchedTasks(const Profile& profile, const StepIndex& steps,
                             std::optional<TaskKind> without)
    : threads_(profile.threads.size()) {
  StepThreads step_threads(profile, steps);
  for (const DeviceTask& task : profile.tasks) {
    if (task.launch == kNoLaunch || task.kind == without) continue;
    const LaunchSite& launch = profile.launch_sites[task.launch];
    const Entry entry{launch.time, task.device};
    threads_[launch.thread].push_back(entry);
    const auto served = step_threads.served_by(launch);
    if (served && served != launch.thread) threads_[*served].push_back(entry);
  }
  for (std::vector<Entry>& entries : threads_) {
    // They come stream by stream, in long runs, on which a merge sort is quickest.
    std::ranges::stable_sort(entries, {},
                             [](const Entry& e) { return std::pair(e.launched, e.device); });
    Entry previous{.device = {-kMaxTime, -kMaxTime}};
    for (Entry& entry : entries) {
      entry.duration_so_far = previous.duration_so_far + entry.device.length();
      entry.overlaps_so_far =
          previous.overlaps_so_far + (entry.device.start < previous.device.end ? 1 : 0);
      previous = entry;
    }
  }
}

std::optional<DeviceTime> LaunchedTasks::launched_in(ThreadIndex thread, Interval host) {
  const std::vector<Entry>& entries = threads_[thread];
  const auto first = std::ranges::lower_bound(entries, host.start, {}, &Entry::launched);
  const auto end = std::ranges::lower_bound(first, entries.end(), host.end, {}, &Entry::launched);
  if (first == end) return std::nullopt;

  const Entry& last = *(end - 1);
  if (last.overlaps_so_far == first->overlaps_so_far) {
    const auto after_first = static_cast<Nanos>(last.duration_so_far - first->duration_so_far);
    return DeviceTime{{first->device.start, last.device.end}, first->device.length() + after_first};
  }
  scratch_.clear();
  Interval extent = first->device;
  for (auto entry = first; entry != end; ++entry) {
    scratch_.push_back(entry->device);
    extent = hull(extent, entry->device);
  }
  return DeviceTime{extent, union_length(scratch_)};
}

}  // namespace stepwatch

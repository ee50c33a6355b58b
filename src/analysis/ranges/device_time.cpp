#include "analysis/ranges/device_time.h"

#include <algorithm>
#include <map>

namespace stepwatch {
namespace {

/// Finds the thread on whose behalf an autograd thread works.
class StepThreads {
 public:
  StepThreads(const Profile& profile, const StepIndex& steps) : profile_(&profile), steps_(&steps) {
    for (ThreadIndex i = 0; i < profile.threads.size(); ++i) {
      const Thread& thread = profile.threads[i];
      if (thread.process && thread.process == thread.id) usual_[thread.process] = i;
    }
    for (const Step& step : steps.steps()) {
      if (step.thread) usual_[profile.threads[*step.thread].process] = step.thread;
    }
  }

  std::optional<ThreadIndex> served_by(const Launch& launch) {
    const Thread& thread = profile_->threads[launch.thread];
    if (!thread.is_autograd) return std::nullopt;
    const Step* step = steps_->containing(launch.host.start);
    const bool step_is_own = step != nullptr && step->thread &&
                             profile_->threads[*step->thread].process == thread.process;
    return step_is_own ? step->thread : usual_[thread.process];
  }

 private:
  const Profile* profile_;
  const StepIndex* steps_;
  std::map<std::optional<std::int64_t>, std::optional<ThreadIndex>> usual_;  // By process.
};

}  // namespace

LaunchTimes::LaunchTimes(const Profile& profile, const StepIndex& steps) {
  StepThreads step_threads(profile, steps);
  std::vector<std::vector<Interval>> calls(profile.threads.size());
  for (const Launch& launch : profile.launches) {
    if (!launch.name) continue;
    calls[launch.thread].push_back(launch.host);
    if (const auto served = step_threads.served_by(launch)) calls[*served].push_back(launch.host);
  }
  for (std::vector<Interval>& of_thread : calls) threads_.emplace_back(std::move(of_thread));
}

LaunchedTasks::LaunchedTasks(const Profile& profile, const StepIndex& steps,
                             std::optional<TaskKind> without)
    : threads_(profile.threads.size()) {
  StepThreads step_threads(profile, steps);
  for (const DeviceTask& task : profile.tasks) {
    if (task.launch == kNoLaunch || task.kind == without) continue;
    const Launch& launch = profile.launches[task.launch];
    const Entry entry{launch.host.start, task.device};
    threads_[launch.thread].push_back(entry);
    const auto served = step_threads.served_by(launch);
    if (served && served != launch.thread) threads_[*served].push_back(entry);
  }
  for (std::vector<Entry>& entries : threads_) {
    std::ranges::sort(entries, {}, [](const Entry& e) { return std::pair(e.launched, e.device); });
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

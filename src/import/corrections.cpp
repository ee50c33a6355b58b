#include "import/corrections.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "base/text.h"
#include "model/step_filter.h"

namespace stepwatch {
namespace {

constexpr Nanos kMillisecond = 1'000'000;
/// More than a device's clock differs from its host's.
constexpr Nanos kLongestDrift = 10 * kMillisecond;
/// A task does not begin this long before its launch, or after the device and the host fell silent.
constexpr Nanos kFar = 1000 * kMillisecond;
/// A task that outlasts fewer others than this must also be long for its name.
constexpr std::size_t kManyOutlasted = 3;
/// With no later task to hold it against, a kernel must be this many times its usual length.
constexpr Nanos kEndlessAt = 100;

std::string_view brief_name(const Profile& profile, const DeviceTask& task) {
  return fitting_prefix(profile.names[task.name], 60);
}

void note_loss(Profile& profile, const DeviceTask& task) {
  if (task.launch == kNoLaunch) return;
  profile.lost_launches.push_back({.site = profile.launch_sites[task.launch],
                                   .is_collective = task.kind == TaskKind::kCommunication});
}

/// The lower median of the durations of each name, worked out when first needed.
class UsualDurations {
 public:
  explicit UsualDurations(const Profile& profile) : profile_(&profile) {}

  Nanos of(NameId name) {
    if (sorted_.empty()) {
      for (const DeviceTask& task : profile_->tasks)
        sorted_.emplace_back(task.name, task.device.length());
      std::ranges::sort(sorted_);
    }
    const auto all = std::ranges::equal_range(sorted_, name, {}, &Entry::first);
    return all[(std::ssize(all) - 1) / 2].second;
  }

 private:
  using Entry = std::pair<NameId, Nanos>;

  const Profile* profile_;
  std::vector<Entry> sorted_;
};

/// Tells the tasks that lie outside the capture.
class Misplaced {
 public:
  explicit Misplaced(const Profile& profile) : profile_(&profile) {
    std::optional<Interval> timed;
    for (const DeviceTask& task : profile.tasks) {
      if (task.device.start != 0) timed = hull(timed, task.device);
    }
    capture_ = profile.extent.value_or(timed.value_or(Interval{}));
    follow_backlog();
    // Where most are, it is the device's clock that is off, and durations still hold.
    trusts_clock_ = 2 * std::ranges::count_if(
                            profile.tasks, [&](const DeviceTask& task) { return is_far(task); }) <
                    std::ssize(profile.tasks);
  }

  bool operator()(const DeviceTask& task) const {
    return is_at_zero(task) || (trusts_clock_ && is_far(task));
  }

 private:
  /// The device goes on after the host for as long as it has work.
  void follow_backlog() {
    std::vector<const DeviceTask*> late;
    for (const DeviceTask& task : profile_->tasks) {
      if (task.device.end > capture_.end) late.push_back(&task);
    }
    std::ranges::sort(late, {}, [](const DeviceTask* task) { return task->device; });
    for (const DeviceTask* task : late) {
      if (task->device.start - capture_.end <= kFar)
        capture_.end = std::max(capture_.end, task->device.end);
    }
  }

  bool is_at_zero(const DeviceTask& task) const {
    if (task.device.start != 0) return false;
    if (task.launch == kNoLaunch) return capture_.start > kFar;
    return profile_->launch_sites[task.launch].time > (task.device.end == 0 ? 0 : kLongestDrift);
  }

  bool is_far(const DeviceTask& task) const {
    return task.launch != kNoLaunch &&
           (task.device.start > capture_.end ||
            profile_->launch_sites[task.launch].time - task.device.start > kFar);
  }

  const Profile* profile_;
  Interval capture_;
  bool trusts_clock_ = true;
};

/// `later` begins with the next task of its stream that is of another launch.
bool overruns(const DeviceTask& task, std::span<DeviceTask* const> later, UsualDurations& usual) {
  if (later.empty() || task.device.end - later.front()->device.start < kMillisecond) return false;
  const auto is_outlasted = [&](const DeviceTask* other) {
    return other->device.start > task.device.start && other->device.end < task.device.end;
  };
  later = later.first(std::min(later.size(), kManyOutlasted));
  const std::size_t outlasted = std::ranges::find_if_not(later, is_outlasted) - later.begin();
  return outlasted == kManyOutlasted ||
         (outlasted > 0 && task.device.length() / 2 > usual.of(task.name));
}

void cut_on_stream(std::span<DeviceTask* const> tasks, UsualDurations& usual, Profile& profile,
                   Warnings& warnings) {
  // From the last, so that a task is held against later ones that are right already.
  std::size_t other_launch = tasks.size();
  for (std::size_t next = tasks.size(); next-- > 1;) {
    DeviceTask& task = *tasks[next - 1];
    if (task.launch != tasks[next]->launch || task.launch == kNoLaunch) other_launch = next;
    if (!overruns(task, tasks.subspan(other_launch), usual)) continue;
    task.device.end = tasks[next]->device.start;
    warnings.add(Problem::kImpossibleDuration, brief_name(profile, task));
    if (task.kind == TaskKind::kCommunication) note_loss(profile, task);
  }
}

/// The task that ends last has no later one to outlast, but it can outlast the whole capture.
void cut_endless(UsualDurations& usual, Profile& profile, Warnings& warnings) {
  const auto last = std::ranges::max_element(
      profile.tasks, {}, [](const DeviceTask& task) { return task.device.end; });
  if (last == profile.tasks.end() || last->kind != TaskKind::kCompute || !profile.extent) return;
  Nanos end = std::max(profile.extent->end, last->device.start);
  for (const DeviceTask& task : profile.tasks) {
    if (&task != &*last) end = std::max(end, task.device.end);
  }
  if (last->device.end - end < kLongestDrift ||
      last->device.length() / kEndlessAt <= usual.of(last->name))
    return;
  last->device.end = end;
  warnings.add(Problem::kImpossibleDuration, brief_name(profile, *last));
}

}  // namespace

void drop_misplaced_tasks(Profile& profile, Warnings& warnings) {
  const Misplaced is_misplaced(profile);
  if (std::ranges::none_of(profile.tasks, is_misplaced)) return;
  keep_tasks_if(profile, [&](const DeviceTask& task) {
    if (!is_misplaced(task)) return true;
    warnings.add(Problem::kInvalidEvent, brief_name(profile, task));
    note_loss(profile, task);
    return false;
  });
}

void cut_overruns(Profile& profile, Warnings& warnings) {
  std::map<std::pair<std::int16_t, std::int32_t>, std::vector<DeviceTask*>> streams;
  for (DeviceTask& task : profile.tasks) {
    if (task.stream != kNoStream) streams[{task.device_id, task.stream}].push_back(&task);
  }
  UsualDurations usual(profile);
  for (auto& [stream, tasks] : streams) {
    const auto time_of = [](const DeviceTask* task) { return task->device; };
    if (!std::ranges::is_sorted(tasks, {}, time_of)) std::ranges::stable_sort(tasks, {}, time_of);
    cut_on_stream(tasks, usual, profile, warnings);
  }
  cut_endless(usual, profile, warnings);
}

}  // namespace stepwatch

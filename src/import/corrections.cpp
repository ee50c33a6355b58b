#include "import/corrections.h"

#include <algorithm>
#include <map>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "base/text.h"
#include "model/step_filter.h"

namespace stepwatch {
namespace {

/// More than a device's clock differs from its host's.
constexpr Nanos kLongestDrift = 10'000'000;
/// A task without a launch can have been queued this long before the capture.
constexpr Nanos kLongestBacklog = 1'000'000'000;
constexpr Nanos kLeastOverrun = 1'000'000;
/// A task that outlasts fewer others than this must also be long for its name.
constexpr std::size_t kManyOutlasted = 3;

std::string_view brief_name(const Profile& profile, const DeviceTask& task) {
  return fitting_prefix(profile.names[task.name], 60);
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

bool overruns(const DeviceTask& task, std::span<DeviceTask* const> later, UsualDurations& usual) {
  if (later.empty() || task.device.end - later.front()->device.start < kLeastOverrun) return false;
  const auto is_outlasted = [&](const DeviceTask* other) {
    return other->device.start > task.device.start && other->device.end < task.device.end &&
           (other->launch != task.launch || task.launch == kNoLaunch);
  };
  later = later.first(std::min(later.size(), kManyOutlasted));
  const std::size_t outlasted = std::ranges::find_if_not(later, is_outlasted) - later.begin();
  return outlasted == kManyOutlasted ||
         (outlasted > 0 && task.device.length() / 2 > usual.of(task.name));
}

}  // namespace

void drop_tasks_at_time_zero(Profile& profile, Warnings& warnings) {
  std::optional<Interval> timed;
  for (const DeviceTask& task : profile.tasks) {
    if (task.device.start != 0) timed = hull(timed, task.device);
  }
  const Nanos first = profile.extent.value_or(timed.value_or(Interval{})).start;
  const auto is_lost = [&](const DeviceTask& task) {
    if (task.device.start != 0) return false;
    if (task.launch == kNoLaunch) return first > kLongestBacklog;
    return profile.launch_sites[task.launch].time > (task.device.end == 0 ? 0 : kLongestDrift);
  };
  if (std::ranges::none_of(profile.tasks, is_lost)) return;

  keep_tasks_if(profile, [&](const DeviceTask& task) {
    if (!is_lost(task)) return true;
    warnings.add(Problem::kInvalidEvent, brief_name(profile, task));
    if (task.launch != kNoLaunch)
      profile.lost_launches.push_back({profile.launch_sites[task.launch]});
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
    // From the last, so that a task is held against later ones that are right already.
    for (std::size_t i = tasks.size(); i-- > 0;) {
      if (!overruns(*tasks[i], std::span(tasks).subspan(i + 1), usual)) continue;
      tasks[i]->device.end = tasks[i + 1]->device.start;
      warnings.add(Problem::kImpossibleDuration, brief_name(profile, *tasks[i]));
    }
  }
}

}  // namespace stepwatch

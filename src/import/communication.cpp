#include "import/communication.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "base/sort_rows.h"
#include "model/collective_names.h"
#include "model/communication_kernels.h"

namespace stepwatch {
namespace {

/// Finds the library's range in which a task was launched.
class EnclosingRanges {
 public:
  explicit EnclosingRanges(const Profile& profile) : profile_(&profile) {
    for (const HostCollective& range : profile.host_collectives) {
      // Such a range is the collective itself, and what it launches only fetches its data.
      if (!is_blocking_range(profile.names[range.name])) ranges_.push_back(&range);
    }
    sort_rows(ranges_, {}, [](const HostCollective* range) {
      return std::pair(position(range), -range->host.end);
    });
    for (std::size_t i = 0; i < ranges_.size(); ++i)
      outer_.push_back(innermost(i, position(ranges_[i])));
  }

  const HostCollective* around(const LaunchSite& launch) const {
    const Position at(launch.thread, launch.time);
    const std::size_t count =
        innermost(std::ranges::upper_bound(ranges_, at, {}, position) - ranges_.begin(), at);
    return count > 0 ? ranges_[count - 1] : nullptr;
  }

  const HostCollective* around(const DeviceTask& task) const {
    return task.launch != kNoLaunch ? around(profile_->launch_sites[task.launch]) : nullptr;
  }

 private:
  using Position = std::pair<ThreadIndex, Nanos>;

  static Position position(const HostCollective* range) {
    return {range->thread, range->host.start};
  }

  /// Of the first `count` ranges, the last that holds `at`, counting from 1. Zero if none does.
  std::size_t innermost(std::size_t count, Position at) const {
    for (; count > 0 && ranges_[count - 1]->thread == at.first; count = outer_[count - 1]) {
      const Interval host = ranges_[count - 1]->host;
      if (host.contains(at.second) || host.start == at.second) return count;
    }
    return 0;
  }

  const Profile* profile_;
  std::vector<const HostCollective*> ranges_;
  /// For each, `innermost` of those before it.
  std::vector<std::size_t> outer_;
};

void classify_by_name(Profile& profile, const Patterns& chosen) {
  const bool lists_collectives =
      std::ranges::count(profile.tasks, TaskKind::kCommunication, &DeviceTask::kind) > 0;
  std::vector<std::optional<bool>> answers(profile.names.size());
  const auto communicates = [&](const DeviceTask& task) {
    const std::string_view name = profile.names[task.name];
    if (!chosen.found_in(name))
      return task.kind == TaskKind::kCompute && is_communication_kernel(name);
    profile.chosen_names.insert(task.name);
    return true;
  };
  for (DeviceTask& task : profile.tasks) {
    std::optional<bool>& answer = answers[index_of(task.name)];
    if (!answer) answer = communicates(task);
    if (!*answer || task.kind == TaskKind::kCommunication) continue;
    task.kind = TaskKind::kCommunication;
    task.is_auxiliary = lists_collectives && is_part_of_collective(profile.names[task.name]);
  }
}

/// Members may launch different helpers, so just one task stands for the collective where no name
/// tells which. Copies beside a kernel only move its buffers, and stay copies.
void classify_together(const std::vector<DeviceTask*>& tasks) {
  const auto is_named = [](const DeviceTask* task) {
    return task->kind == TaskKind::kCommunication;
  };
  const auto is_copy = [](const DeviceTask* task) { return task->kind == TaskKind::kCopy; };
  const DeviceTask* main = *std::ranges::max_element(tasks, {}, [&](const DeviceTask* task) {
    return std::tuple(is_named(task), !is_copy(task), task->device.length());
  });
  const bool has_only_copies = is_copy(main);
  for (DeviceTask* task : tasks) {
    if (is_named(task) || (is_copy(task) && !has_only_copies)) continue;
    task->kind = TaskKind::kCommunication;
    task->is_auxiliary = task != main;
  }
}

}  // namespace

void find_communication(Profile& profile, const Patterns& chosen) {
  classify_by_name(profile, chosen);
  const EnclosingRanges ranges(profile);
  std::map<const HostCollective*, std::vector<DeviceTask*>> launched;
  for (DeviceTask& task : profile.tasks) {
    if (const HostCollective* range = ranges.around(task)) launched[range].push_back(&task);
  }
  for (const auto& [range, tasks] : launched) classify_together(tasks);
  for (LostLaunch& lost : profile.lost_launches)
    lost.is_collective |= ranges.around(lost.site) != nullptr;
  for (const auto& [task, id] : profile.task_collectives) {
    if (id.operation && ranges.around(profile.tasks[task]) == nullptr)
      profile.tasks[task].kind = TaskKind::kCommunication;
  }
}

void identify_collectives(Profile& profile) {
  const EnclosingRanges ranges(profile);
  for (std::size_t i = 0; i < profile.tasks.size(); ++i) {
    const DeviceTask& task = profile.tasks[i];
    if (task.kind != TaskKind::kCommunication || task.is_auxiliary) continue;
    const HostCollective* range = ranges.around(task);
    if (range == nullptr) continue;
    CollectiveId& id = profile.task_collectives[i];
    // Ascend's names number the collectives, which is the best that can be matched on.
    if (!id.operation && !is_hcom(profile.names[task.name])) id.operation = range->name;
    if (!id.bytes) id.bytes = range->id.bytes;
    if (!id.peer) id.peer = range->id.peer;
    if (id.group) continue;
    id.group = range->id.group;
    id.group_size = range->id.group_size;
    id.sequence = range->id.sequence;
  }
}

}  // namespace stepwatch

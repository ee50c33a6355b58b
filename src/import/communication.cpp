#include "import/communication.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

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
    std::ranges::stable_sort(ranges_, {}, position);
  }

  const HostCollective* around(const DeviceTask& task) const {
    if (task.launch == kNoLaunch) return nullptr;
    const auto [time, thread] = profile_->launch_sites[task.launch];
    const auto after = std::ranges::upper_bound(ranges_, std::pair(thread, time), {}, position);
    if (after == ranges_.begin()) return nullptr;
    const HostCollective* range = *(after - 1);
    const bool is_inside = range->host.contains(time) || range->host.start == time;
    return range->thread == thread && is_inside ? range : nullptr;
  }

 private:
  static std::pair<ThreadIndex, Nanos> position(const HostCollective* range) {
    return {range->thread, range->host.start};
  }

  const Profile* profile_;
  std::vector<const HostCollective*> ranges_;
};

void classify_by_name(Profile& profile, const Patterns& chosen) {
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
    if (*answer) task.kind = TaskKind::kCommunication;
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
    if (id.group) continue;
    id.group = range->id.group;
    id.group_size = range->id.group_size;
    id.sequence = range->id.sequence;
  }
}

}  // namespace stepwatch

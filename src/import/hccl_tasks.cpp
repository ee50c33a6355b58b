#include "import/hccl_tasks.h"

#include <algorithm>
#include <utility>

#include "model/collective_names.h"

namespace stepwatch {
namespace {

/// A task within the device has 2^32 - 1 in place of a member.
bool is_member(std::optional<std::int64_t> number) { return number >= 0 && number < INT32_MAX; }

std::optional<std::int32_t> rank_of_member(std::int32_t member, const std::vector<Rank>& members) {
  if (member >= std::ssize(members) || !is_member(members[member])) return std::nullopt;
  return static_cast<std::int32_t>(members[member]);
}

}  // namespace

void HcclTasks::add(std::size_t collective, const Task& task) {
  if (!is_member(task.source) || !is_member(task.destination) || task.source == task.destination)
    return;
  const auto peer = static_cast<std::int32_t>(task.destination.value_or(0));
  auto& [own, wait] = collectives_[collective];
  own = static_cast<std::int32_t>(task.source.value_or(0));
  wait.least_members = std::max({wait.least_members, own + 1, peer + 1});
  if (task.waited > wait.length.value_or(0)) wait.peer = peer;
  wait.length = std::max(task.waited, wait.length.value_or(0));
}

void HcclTasks::apply(Profile& profile, std::optional<Rank> own_rank,
                      const MembersOf& members_of) const {
  std::map<std::optional<NameId>, std::vector<Rank>> groups;
  for (const auto& [task, seen] : collectives_) groups[profile.task_collectives[task].group];
  for (auto& [group, members] : groups) {
    if (group) members = members_of(profile.names[*group]);
  }
  for (auto [task, seen] : collectives_) {
    CollectiveId& id = profile.task_collectives[task];
    const std::vector<Rank>& members = groups[id.group];
    std::optional<std::int32_t>& peer = seen.wait.peer;
    // A rank's only group is that of the whole job, if its number in it is its rank.
    const bool counts_ranks = seen.own == own_rank && groups.size() == 1 && members.empty();
    if (peer && !counts_ranks) peer = rank_of_member(*peer, members);
    id.wait = seen.wait;
    if (is_point_to_point(profile.names[profile.tasks[task].name])) id.peer = peer;
  }
}

}  // namespace stepwatch

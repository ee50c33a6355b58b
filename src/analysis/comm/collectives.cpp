#include "analysis/comm/collectives.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "model/collective_names.h"

namespace stepwatch {
namespace {

class Lister {
 public:
  Lister(const Profile& profile, const StepIndex& steps, std::vector<CollectiveKind>& kinds)
      : profile_(&profile), steps_(&steps), kinds_(&kinds) {}

  void add_tasks() {
    for (std::size_t i = 0; i < profile_->tasks.size(); ++i) {
      const DeviceTask& task = profile_->tasks[i];
      if (task.kind != TaskKind::kCommunication || task.is_auxiliary) continue;
      const auto known = profile_->task_collectives.find(i);
      add(task.device, step_of(task, *profile_, *steps_), task.name,
          known != profile_->task_collectives.end() ? known->second : CollectiveId{}, i);
    }
  }

  /// Beside a device, only ranges that last as long as their collective say anything.
  void add_host_ranges() {
    are_on_host_ = true;
    for (std::size_t i = 0; i < profile_->host_collectives.size(); ++i) {
      const HostCollective& range = profile_->host_collectives[i];
      if (!profile_->tasks.empty() && !is_blocking_range(profile_->names[range.name])) continue;
      add(range.host, steps_->id_at(range.host.start), range.name, range.id, i);
    }
  }

  std::vector<Collective>& found() { return found_; }

 private:
  void add(Interval time, std::optional<StepId> step, NameId name, const CollectiveId& id,
           std::size_t origin) {
    const StringPool& names = profile_->names;
    const NameId operation = id.operation.value_or(name);
    const auto [entry, is_new] =
        indices_.try_emplace({id.group, operation, name, id.group_size}, kinds_->size());
    if (is_new) {
      // PyTorch calls a batch of sends and receives "coalesced".
      const bool is_batch = names[operation].ends_with("coalesced") &&
                            names[name].find("SendRecv") != std::string_view::npos;
      kinds_->push_back(
          {std::string(id.group ? names[*id.group] : ""), std::string(names[operation]),
           id.group_size, is_batch || is_point_to_point(names[operation]),
           are_on_host_ &&
               (is_collective_range(names[name]) || is_collective_operator(names[name])) &&
               !is_blocking_range(names[name])});
    }
    found_.push_back(
        {time, step, id.sequence, entry->second, static_cast<std::uint32_t>(origin), id.wait});
  }

  const Profile* profile_;
  const StepIndex* steps_;
  std::vector<CollectiveKind>* kinds_;
  std::map<std::tuple<std::optional<NameId>, NameId, NameId, std::optional<std::int64_t>>,
           std::uint32_t>
      indices_;
  std::vector<Collective> found_;
  bool are_on_host_ = false;
};

}  // namespace

std::vector<Collective> list_collectives(const Profile& profile, const StepIndex& steps,
                                         std::vector<CollectiveKind>& kinds) {
  Lister lister(profile, steps, kinds);
  lister.add_tasks();
  if (lister.found().empty()) lister.add_host_ranges();
  std::ranges::stable_sort(lister.found(), {}, &Collective::time);
  return std::move(lister.found());
}

}  // namespace stepwatch

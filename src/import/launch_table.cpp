#include "import/launch_table.h"

namespace stepwatch {

void LaunchTable::add_task(const DeviceTask& task, std::optional<std::int64_t> id) {
  if (id) {
    task_ids_.emplace_back(profile_->tasks.size(), *id);
    offers_by_id_.add(*id, kNoLaunch);
  }
  profile_->tasks.push_back(task);
}

bool LaunchTable::lacks(std::int64_t id) const {
  const LaunchIndex* offer = offers_by_id_.find(id);
  return offer != nullptr && *offer == kNoLaunch;
}

bool LaunchTable::offer_innermost(std::int64_t id, const Launch& call) {
  LaunchIndex* offer = offers_by_id_.find(id);
  if (offer == nullptr) return false;
  if (*offer != kNoLaunch && offers_[*offer].host.start >= call.host.start) return true;
  if (offers_.empty() || offers_.back() != call) offers_.push_back(call);
  *offer = static_cast<LaunchIndex>(offers_.size() - 1);
  return true;
}

void LaunchTable::link() {
  std::vector<LaunchIndex> launches(offers_.size(), kNoLaunch);
  dispatches_.seal();
  for (const auto& [task, id] : task_ids_) {
    if (const Nanos* time = dispatches_.find(id)) profile_->tasks[task].dispatched = *time;
    const LaunchIndex offer = *offers_by_id_.find(id);
    if (offer == kNoLaunch) continue;
    profile_->tasks[task].launch = add_launch_once(*events_, launches[offer], offers_[offer]);
  }
}

LaunchIndex add_launch_once(Batch& events, LaunchIndex& slot, const Launch& launch) {
  if (slot == kNoLaunch) {
    slot = static_cast<LaunchIndex>(events.launches.size());
    events.launches.push_back(launch);
  }
  return slot;
}

}  // namespace stepwatch

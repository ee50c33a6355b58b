#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "base/sorted_index.h"
#include "import/profile_builder.h"

namespace stepwatch {

/// Joins device tasks to their launches on an id that both carry. Add the tasks, seal, offer the
/// host's calls, then link. Calls that launched nothing are not kept.
class LaunchTable {
 public:
  explicit LaunchTable(ProfileBuilder& builder)
      : profile_(&builder.profile()), events_(&builder.events()) {}

  void add_task(const DeviceTask& task, std::optional<std::int64_t> id);
  void seal() { offers_by_id_.seal(); }

  /// Whether some task has this id and no launch yet.
  bool lacks(std::int64_t id) const;
  /// Tells the tasks of `id` when the runtime was done with them.
  void dispatch(std::int64_t id, Nanos time) { dispatches_.add(id, time); }

  /// Makes `call` the launch for `id`, unless a call that began later already is. A call that is
  /// offered for several ids in a row is one launch. Returns whether a task has this id.
  bool offer_innermost(std::int64_t id, const Launch& call);

  void link();

 private:
  Profile* profile_;
  Batch* events_;
  std::vector<std::pair<std::size_t, std::int64_t>> task_ids_;
  std::vector<Launch> offers_;
  SortedIndex<std::int64_t, Nanos> dispatches_;
  SortedIndex<std::int64_t, LaunchIndex> offers_by_id_;  // Only the first entry of an id is used.
};

/// Adds `launch` the first time that `slot` is passed, and returns its index.
LaunchIndex add_launch_once(Batch& events, LaunchIndex& slot, const Launch& launch);

}  // namespace stepwatch

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "model/profile.h"

namespace stepwatch {

/// At its levels 1 and 2, Ascend's profiler lists the tasks that each collective is made of, each
/// with the member at its other end. They show the members whose files are absent, and the longest
/// `Notify_Wait` shows which of them came last.
class HcclTasks {
 public:
  struct Task {
    /// Both count within the group.
    std::optional<std::int64_t> source;
    std::optional<std::int64_t> destination;
    /// Zero for a task that is no wait.
    Nanos waited = 0;
  };

  static bool is_wait(std::string_view type) {
    return type == "Notify_Wait" || type == "Notify Wait";
  }

  /// `collective` is an index into the profile's tasks.
  void add(std::size_t collective, const Task& task);

  /// The ranks of a group's members; none if they are unknown.
  using MembersOf = std::function<std::vector<Rank>(std::string_view group)>;
  void apply(Profile& profile, std::optional<Rank> own_rank, const MembersOf& members_of) const;

 private:
  struct Seen {
    std::int32_t own = 0;
    StatedWait wait;
  };

  std::map<std::size_t, Seen> collectives_;
};

}  // namespace stepwatch

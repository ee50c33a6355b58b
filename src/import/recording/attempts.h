#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "import/recording/recorded_process.h"

namespace stepwatch::recording {

/// The processes of one job, from a start or restart to its end. No two of them run steps as the
/// same rank, unless one descends from the other.
struct Attempt {
  /// Indices of the processes.
  std::vector<std::size_t> members;
  /// The run of its earliest rank. The others may have made up their own.
  std::string run;
  /// Of the processes that lead its ranks.
  Interval life;
  /// Empty if no process has one.
  std::set<Rank> ranks;
  std::optional<std::int64_t> world_size;
  /// 0 if it is unknown, or there are several.
  std::uint64_t launch = 0;
  Rendezvous rendezvous;
  bool has_steps = false;
  /// It is a part of one of several jobs that ran at once, and nothing tells of which.
  bool is_ambiguous = false;
};

/// In the order of their starts.
std::vector<Attempt> find_attempts(std::span<const RecordedProcess> processes);

}  // namespace stepwatch::recording

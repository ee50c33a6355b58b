#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/time.h"
#include "model/collective_names.h"

namespace stepwatch {

struct StackFrame {
  std::string file;
  std::optional<std::int64_t> line;
  std::string function;

  friend auto operator<=>(const StackFrame&, const StackFrame&) = default;
};

/// A collective, send or receive, and how far a rank has got with it.
struct Call {
  enum class Stage : std::uint8_t {
    /// Its device has yet to get there.
    kQueued,
    kIssued,
    /// The rank stands still for it.
    kBlocking,
    kFinished,
  };

  /// Empty if unknown, and then taken for that of all ranks.
  std::string group;
  Operation operation = Operation::kOther;
  std::optional<std::int64_t> sequence;
  std::optional<Rank> peer;
  Stage stage = Stage::kIssued;
};

struct CallGroup {
  std::string name;
  /// Empty if unknown, and perhaps if it has all ranks.
  std::vector<Rank> members;
  bool has_all_ranks = false;
  /// The number of a collective that the rank is said to have finished, where no call shows it.
  std::optional<std::int64_t> finished;
};

/// What a process did last, from which a hang or a crash can be explained. Times are wall times.
struct LastMoves {
  /// The latest ones, in the order of their issue.
  std::vector<Call> calls;
  std::vector<CallGroup> groups;
  /// When its step last got any further.
  Nanos moved_at = 0;
  /// The last moment at which it is known to have lived.
  Nanos seen_at = 0;
  std::optional<Nanos> longest_step;
  /// Its host has run on, but its device has not come to the next wait.
  bool is_device_stuck = false;
  /// Set if a wait has failed, and the process has not got over that. Its calls count as blocking.
  std::optional<Nanos> wait_failed_at;
  /// Empty unless one has ended the process.
  std::string exception;
  Nanos raised_at = 0;
  /// Of that exception, or else since it last moved. The innermost frame comes first.
  std::vector<StackFrame> stack;
};

}  // namespace stepwatch

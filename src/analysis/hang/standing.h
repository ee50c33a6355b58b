#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/process_status.h"

namespace stepwatch {

/// How far a rank has got with the collectives of a group, by their numbers.
struct GroupProgress {
  std::optional<std::int64_t> issued;
  /// Its device has got there too.
  std::optional<std::int64_t> reached;
  Operation reached_operation = Operation::kOther;
  std::optional<std::int64_t> finished;
};

/// A call where the rank's own past would have had another.
struct Departure {
  Call expected;
  Call actual;
  /// It has made no call like that before.
  bool is_new = false;
};

/// All that is kept of a rank to explain a hang or a crash. Times are wall times.
struct Standing {
  Rank rank = 0;
  std::optional<std::int64_t> world_size;
  std::string host;
  ProcessState state = ProcessState::kRunning;
  /// Its recording lags behind.
  bool is_remote = false;
  std::optional<StepId> step;
  bool is_in_step = false;
  std::string range;
  /// That range, or one around it, is a checkpoint or an evaluation.
  bool is_in_chore = false;

  Nanos moved_at = 0;
  Nanos seen_at = 0;
  std::optional<Nanos> longest_step;
  std::optional<Nanos> wait_failed_at;
  /// When it failed by itself, with `exception` or else with `exit_status`.
  std::optional<Nanos> failed_at;
  std::string exception;
  std::int64_t exit_status = 0;
  /// It was asked to end, by Ctrl-C or SIGTERM, and so counts as dead and not as failed.
  bool was_cancelled = false;
  std::vector<StackFrame> stack;

  bool is_device_stuck = false;
  /// What it stands still for: the last collective of each group, and each send and receive.
  std::vector<Call> blocking;
  /// Without those, its last call if that is a collective that it may be waiting for unseen.
  std::optional<Call> unawaited;
  std::map<std::string, GroupProgress> progress;
  /// Those of the calls above.
  std::vector<CallGroup> groups;
  std::optional<Departure> departure;
};

Standing find_standing(Rank rank, const ProcessStatus& process);

/// Whether one that came from another machine can be used.
bool is_sound_standing(const Standing& standing);

}  // namespace stepwatch

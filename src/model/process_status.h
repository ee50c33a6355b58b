#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/recovery.h"
#include "base/time.h"
#include "model/last_moves.h"

namespace stepwatch {

enum class ProcessState : std::uint8_t {
  /// Ended without closing its recording: killed, crashed, or gone with its host.
  kDead,
  /// Alive, but none of its threads runs: stopped by a signal or a debugger.
  kSuspended,
  /// Its recorder gave up. Whether the process lives is unknown.
  kFailed,
  /// Alive, but within `exit`.
  kExiting,
  kExited,
  /// It stopped recording. Whether it lives is unknown.
  kStopped,
  kRunning,
  /// It is known only by a dump of its communication library.
  kDumped,
};

/// Empty if unknown.
std::optional<bool> is_alive(ProcessState state);

/// Where a process is, or was at its last sign of life.
struct ProcessStatus {
  struct Range {
    std::int64_t thread = 0;
    std::string thread_name;
    std::string domain;
    std::string name;
    Nanos open_for = 0;
  };

  std::string source;
  std::string host;
  std::string program;
  std::int64_t process = 0;
  std::optional<Rank> rank;
  std::optional<std::int64_t> world_size;
  ProcessState state = ProcessState::kRunning;
  /// An exit status, or for a failure an errno value.
  int code = 0;
  Nanos started = 0;
  /// Since the last heartbeat or event.
  Nanos silent_for = 0;

  std::string level;
  /// How much of the control file it has followed, and whether news of it comes by a mirror.
  std::uint64_t control_offset = 0;
  bool is_remote = false;

  /// The latest step, and the thread that began it.
  std::optional<StepId> step;
  std::optional<std::int64_t> step_thread;
  /// Empty once that step has ended.
  std::optional<Nanos> in_step_for;
  /// Each thread's outermost first.
  std::vector<Range> open_ranges;
  std::vector<Recovery> recoveries;
  LastMoves moves;

  /// That of the thread that runs the steps, if it has one. Null if no range is open.
  const Range* innermost_range() const;
};

/// The one that stands for a rank. There must be at least one.
const ProcessStatus& principal_of(std::span<const ProcessStatus> processes);

}  // namespace stepwatch

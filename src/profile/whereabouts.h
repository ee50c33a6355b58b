#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/time.h"

namespace stepwatch {

enum class Life : std::uint8_t {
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
};

/// Where a process is, or was at its last sign of life.
struct Whereabouts {
  struct Range {
    std::int64_t thread = 0;
    std::string thread_name;
    std::string domain;
    std::string name;
    Nanos open_for = 0;
  };

  std::string source;
  std::string run;
  std::string host;
  std::string program;
  std::int64_t process = 0;
  std::optional<std::int64_t> world_size;
  Life life = Life::kRunning;
  /// An exit status, or for a failure an errno value.
  int code = 0;
  Nanos started = 0;
  /// Since the last heartbeat or event.
  Nanos silent_for = 0;

  /// The latest step, and the thread that began it.
  std::optional<StepId> step;
  std::optional<std::int64_t> step_thread;
  Nanos in_step_for = 0;
  /// Each thread's outermost first.
  std::vector<Range> open_ranges;
};

}  // namespace stepwatch

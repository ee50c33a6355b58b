#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/hang/stop.h"
#include "analysis/ranges/names.h"
#include "analysis/recoveries/recoveries.h"
#include "base/ids.h"
#include "base/run_label.h"
#include "base/time.h"
#include "base/warnings.h"
#include "table/table.h"

namespace stepwatch {

struct StatusRange {
  std::int64_t process = 0;
  std::int64_t thread = 0;
  std::string thread_name;
  QualifiedName name;
  Nanos open_for = 0;
};

/// A rank, as the process that runs its steps shows it.
struct RankStatus {
  Rank rank = 0;
  std::string_view state;
  std::optional<bool> is_alive;
  std::optional<std::int64_t> exit_status;
  std::optional<StepId> step;
  std::optional<Nanos> in_step_for;
  /// The innermost one of the thread that runs the steps.
  std::optional<StatusRange> range;
  /// What it stands still for.
  std::optional<Call> call;
  std::vector<StackFrame> stack;
  std::optional<Nanos> silent_for;
  std::string level;
  std::string host;
  std::optional<std::int64_t> process;
  std::string source;
  /// Those of its live helper processes too.
  std::vector<StatusRange> open_ranges;
};

/// Ranks that are in the same state, step and range.
struct StatusGroup {
  std::vector<Rank> ranks;
  std::string_view state;
  std::optional<StepId> step;
  std::optional<QualifiedName> range;
  /// The median time in that range or, without one, in the step.
  std::optional<Nanos> for_time;
  std::string text;
};

/// The result of `status`. Ranks are in order, and the odd groups come first.
struct JobStatus {
  RunLabel run;
  std::optional<std::int64_t> world_size;
  std::optional<Stop> stop;
  std::vector<StatusGroup> groups;
  std::vector<RankStatus> ranks;
  std::vector<Recovery> recoveries;
  std::vector<Warning> warnings;
};

std::vector<Table> status_tables(const JobStatus& status);

}  // namespace stepwatch

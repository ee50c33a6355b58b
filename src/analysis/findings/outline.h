#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/idle/idle_parts.h"
#include "table/table.h"

namespace stepwatch {

struct Job;

/// Where the time of a step goes, as the mean over the ranks and their regular steps. Compute,
/// communication, copies, other tasks and idle time add up to its length.
struct StepOutline {
  /// None for a profile without steps, which is taken whole.
  std::vector<StepId> steps;
  std::size_t ranks = 0;
  Nanos length = 0;
  /// Empty without kernels. Idle time is then only the wait for input.
  std::optional<Nanos> compute;
  /// With nothing to compute, and the part of that which is known to be waiting for other ranks.
  Nanos communication = 0;
  Nanos wait = 0;
  /// The part of that communication in which no device runs a task for it, as with gloo. It is
  /// idle time too.
  Nanos on_host = 0;
  Nanos copies = 0;
  /// Tasks that an earlier step launched, or that have no launch.
  Nanos other_tasks = 0;
  /// The longest first.
  std::vector<IdlePart> idle;

  /// That in which none of a rank's devices runs a task.
  Nanos idle_on_all = 0;
  /// What the loader takes on the host, hidden or not. No step can be shorter.
  Nanos fetching = 0;
  std::int64_t kernels = 0;
  /// The operator with the most device time, whatever its shapes, and its share of that.
  std::string top_operator;
  double top_share = 0;
  bool has_only_sums = false;
  /// Without kernels: whether ranges were timed on a device's stream.
  bool has_stream_times = false;

  Nanos idle_for(IdleReason reason) const;
  /// The range, or the call, that has over half of that. Empty if none has.
  std::string main_place(IdleReason reason, std::string IdlePlace::* name) const;
  Nanos all_idle() const;
  double share(Nanos time) const;
};

/// Empty if no step is whole.
std::optional<StepOutline> draw_outline(const Job& job);

struct StepShare {
  std::string_view part;
  Nanos time = 0;
  double share = 0;
};

/// None without kernels.
std::vector<StepShare> shares_of(const std::optional<StepOutline>& outline);

Table shares_table(const std::optional<StepOutline>& outline);

}  // namespace stepwatch

#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <tuple>

#include "base/ids.h"
#include "base/time.h"
#include "table/merge.h"

namespace stepwatch {

/// Where the time of a step goes. A figure that is declared here and measured in breakdown.cpp is
/// in the tables `steps` and `totals`, in the text, and among the layers of the page's heat map.
struct Breakdown {
  Nanos host = 0;
  std::optional<Nanos> compute;
  Nanos communication = 0;
  std::optional<Nanos> overlap;
  std::optional<Nanos> idle;
  std::optional<Nanos> wait;

  static constexpr auto columns() {
    using enum Unit;
    return std::tuple(
        column("host_ns", &Breakdown::host, kDuration, merge::Sum(),
               "How long the step took on the host."),
        column("compute_ns", &Breakdown::compute, kDuration, merge::Sum(),
               "The time in which a compute task ran; null without a device."),
        column("communication_ns", &Breakdown::communication, kDuration, merge::Sum(),
               "The time in which the rank communicated, waiting included."),
        column("overlap_ns", &Breakdown::overlap, kDuration, merge::Sum(),
               "The time in which it did both; null without a device."),
        column("idle_ns", &Breakdown::idle, kDuration, merge::Sum(),
               "The time between its first and last task in which none ran; null without tasks."),
        column("wait_ns", &Breakdown::wait, kDuration, merge::StrictSum(),
               "The part of communication that is [waiting for a peer](definitions.md#wait)."));
  }
};

/// A step of one rank. A profile without steps has one of these, without a number, for the whole of
/// it. If several captures of a rank do, their times are added, and the rest is that of the first.
struct StepFigures {
  std::optional<StepId> step;
  Nanos start = 0;
  Breakdown times;
  Nanos device_extent = 0;
  std::int64_t compute_tasks = 0;
  std::int64_t collectives = 0;
  // These, and the wait, are known once collectives have been matched across ranks.
  std::optional<Nanos> blocked;
  std::int64_t matched_collectives = 0;
  std::int64_t last_arrivals = 0;

  static constexpr auto columns() {
    using enum Unit;
    return std::tuple(
        column("step", &StepFigures::step, "The step's number."),
        column("start_ns", &StepFigures::start, kTimestamp, "When it began."),
        columns_of(&StepFigures::times),
        column("device_extent_ns", &StepFigures::device_extent, kDuration,
               "From the first start to the last end of the tasks that it launched."),
        column("compute_tasks", &StepFigures::compute_tasks, kCount,
               "How many compute tasks it launched."),
        column("collectives", &StepFigures::collectives, kCount, "How many it took part in."),
        column("blocked_ns", &StepFigures::blocked, kDuration,
               "The wait, and the time in sends and receives; null if a collective has no match."),
        column("matched_collectives", &StepFigures::matched_collectives, kCount,
               "How many of its collectives were found on other ranks too."),
        column("last_arrivals", &StepFigures::last_arrivals, kCount,
               "At how many of those the rank came last."));
  }

  /// A host that runs ahead of its device finishes a step before the step is over.
  Nanos length() const { return std::max(times.host, device_extent); }
};

}  // namespace stepwatch

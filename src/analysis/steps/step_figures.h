#pragma once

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
  Nanos length = 0;
  std::optional<Nanos> host;
  std::optional<Nanos> compute;
  std::optional<Nanos> communication;
  std::optional<Nanos> overlap;
  std::optional<Nanos> idle;
  std::optional<Nanos> wait;
  std::optional<Nanos> exposed_wait;

  static constexpr auto columns() {
    using enum Unit;
    return std::tuple(
        column(
            "length_ns", &Breakdown::length, kDuration, merge::Sum(),
            "The step time: the length of its [window](definitions.md#steps), on host and device."),
        column("host_ns", &Breakdown::host, kDuration, merge::StrictSum(),
               "How long the step took on the host."),
        column("compute_ns", &Breakdown::compute, kDuration, merge::StrictSum(),
               "The time in which a compute task ran; null without a device."),
        column("communication_ns", &Breakdown::communication, kDuration, merge::StrictSum(),
               "The time in which the rank communicated, waiting included."),
        column("overlap_ns", &Breakdown::overlap, kDuration, merge::StrictSum(),
               "The time in which it did both; null without a device."),
        column("idle_ns", &Breakdown::idle, kDuration, merge::StrictSum(),
               "The part of the window in which no task ran; null without a device."),
        column("wait_ns", &Breakdown::wait, kDuration, merge::StrictSum(),
               "The part of communication that is [waiting for a peer](definitions.md#wait)."),
        column("exposed_wait_ns", &Breakdown::exposed_wait, kDuration, merge::StrictSum(),
               "The part of that wait in which the rank had nothing else running."));
  }
};

/// A step of one rank. A profile without steps has one of these, without a number, for the whole of
/// it. If several captures of a rank do, their times are added, and the rest is that of the first.
struct StepFigures {
  std::optional<StepId> step;
  std::optional<Nanos> start;
  Nanos window_start = 0;
  Breakdown times;
  std::int64_t devices = 0;
  bool is_incomplete = false;
  bool captures_graph = false;
  Nanos communication_on_any = 0;
  Nanos copying = 0;
  Nanos idle_on_all = 0;
  Nanos gap = 0;
  Nanos communication_in_gap = 0;
  std::int64_t compute_tasks = 0;
  std::int64_t collectives = 0;
  /// This and the waits are known once collectives have been matched across ranks.
  std::optional<Nanos> blocked;

  static constexpr auto columns() {
    using enum Unit;
    return std::tuple(
        column("step", &StepFigures::step, "The step's number."),
        column("start_ns", &StepFigures::start, kTimestamp, "When it began."),
        column("window_start_ns", &StepFigures::window_start, kTimestamp, "When its window did."),
        columns_of(&StepFigures::times),
        column("devices", &StepFigures::devices, kCount, "Of how many its times are the mean."),
        column("is_incomplete", &StepFigures::is_incomplete,
               "Whether so many of its tasks, or waits, were lost that the rest says nothing."),
        column("captures_graph", &StepFigures::captures_graph,
               "Whether its launches went into a graph."),
        column("communication_on_any_ns", &StepFigures::communication_on_any, kDuration,
               merge::Sum(), "The time in which the host or any of the devices communicated."),
        column("copying_ns", &StepFigures::copying, kDuration, merge::Sum(),
               "The time in which its copies ran, and no other kind of task did."),
        column("idle_on_all_ns", &StepFigures::idle_on_all, kDuration, merge::Sum(),
               "The part of the window in which none of its devices ran a task."),
        column("gap_ns", &StepFigures::gap, kDuration,
               "The time since the window of the step before."),
        column("communication_in_gap_ns", &StepFigures::communication_in_gap, kDuration,
               "The length of the collectives that were launched since that step."),
        column("compute_tasks", &StepFigures::compute_tasks, kCount,
               "How many compute tasks it launched."),
        column("collectives", &StepFigures::collectives, kCount, "How many it took part in."),
        column("blocked_ns", &StepFigures::blocked, kDuration,
               "The exposed wait, and the exposed time of collectives that have no match."));
  }

  Nanos length() const { return times.length; }
  /// Whether only its times are known, and nothing of its host or its kernels.
  bool has_only_sums() const { return !times.host; }
  /// Whether it has collectives, but only the calls that queue them were captured.
  bool is_host_only() const { return !times.communication && !is_incomplete; }
};

}  // namespace stepwatch

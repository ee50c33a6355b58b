#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/hang/standing.h"
#include "table/table.h"

/// Why a job has stopped.
///
/// One rank's fault stops all ranks, and most of them then fail in a wait or are ended by their
/// launcher. So the question is always what came first. If the job had stood still before anything
/// failed, it is a hang, whose root the waits lead to (hang.cpp). Otherwise it is a crash of those
/// that failed by themselves (crash.cpp). Where the input leaves the root open, no rank is named.
namespace stepwatch {

struct Stop {
  enum class Kind : std::uint8_t { kAbsent, kMismatch, kCycle, kCrash };

  Kind kind = Kind::kAbsent;
  /// Those at the root.
  std::vector<Rank> ranks;
  /// Of a hang, the operation that cannot finish.
  std::optional<Call> call;
  std::string exception;
  std::string message;
  std::string advice;

  bool is_crash() const { return kind == Kind::kCrash; }
};

std::string_view name_of(Stop::Kind kind);

struct Standstill {
  /// For how long no rank has got any further.
  Nanos length = 0;
  /// When that becomes a hang, if a rank waits and none fails.
  Nanos threshold = 0;
};

Standstill measure_standstill(std::span<const Standing> ranks, std::optional<Nanos> hang_after);

/// `ranks` are in order. Without `hang_after`, the standstill that makes a hang follows from the
/// job's own steps.
std::optional<Stop> find_stop(std::span<const Standing> ranks,
                              std::optional<Nanos> hang_after = {});

/// For a job that is known to have stood still, for `time` if that is known. Empty if nobody waits.
std::optional<Stop> explain_hang(std::span<const Standing> ranks, std::optional<Nanos> time);
/// Empty if no rank has failed or died.
std::optional<Stop> explain_crash(std::span<const Standing> ranks);

/// `hang` and `crash`.
std::vector<Table> stop_tables(const std::optional<Stop>& stop);

}  // namespace stepwatch

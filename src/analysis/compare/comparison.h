#pragma once

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "analysis/findings/verdict.h"
#include "analysis/ranges/names.h"
#include "base/run_label.h"
#include "base/warnings.h"
#include "table/table.h"

namespace stepwatch {

/// How a time per step and rank differs between two runs.
struct Change {
  enum class Status : std::uint8_t { kUnchanged, kGrew, kShrank, kAppeared, kVanished };

  Status status = Status::kUnchanged;
  std::optional<Nanos> before;
  std::optional<Nanos> after;
  std::optional<Nanos> noise;
  bool is_waiting = false;

  static constexpr auto columns() {
    using enum Unit;
    return std::tuple(
        column("status", &Change::status,
               "`grew`, `shrank`, `appeared`, `vanished` or `unchanged`."),
        column("base_ns", &Change::before, kDuration,
               "The time per step and rank in the base; null if that lacks the name."),
        column("new_ns", &Change::after, kDuration, "The same in the new run."),
        column("change_ns", &Change::difference, kTimeDifference, "The second less the first."),
        column("change", &Change::fraction, kFraction, "That difference as a part of the base."),
        column("noise_ns", &Change::noise, kDuration,
               "The largest difference that chance explains; null with a single step on a side."),
        column("is_waiting", &Change::is_waiting,
               "Whether most of it is waiting for other ranks, and so an effect."));
  }

  Nanos difference() const { return after.value_or(0) - before.value_or(0); }
  /// Real changes come first, of those the causes, and of those the largest.
  std::tuple<bool, bool, Nanos> prominence() const {
    return {status != Status::kUnchanged, !is_waiting, std::abs(difference())};
  }
  std::optional<double> fraction() const {
    if (!before || !after || *before == 0) return std::nullopt;
    return static_cast<double>(difference()) / static_cast<double>(*before);
  }
};

std::string_view name_of(Change::Status status);

struct RangeChange {
  QualifiedName name;
  Change host;
  /// Of its busy time, if it launched anything in either run.
  std::optional<Change> device;
};

struct KernelChange {
  std::string name;
  Change device;
};

struct OperatorChange {
  std::string name;
  /// Empty if unknown in either run.
  std::string shapes;
  Change device;
};

/// Of compute, exposed communication or copies, or idle time.
struct PartChange {
  std::string_view part;
  Change time;
};

struct ComparedRun {
  std::string source;
  /// Of recordings.
  std::optional<RunLabel> run;
  std::int64_t ranks = 0;
  /// Those compared; none for a profile without steps, which is compared whole.
  std::vector<StepId> steps;
  /// Warm-up and stub steps.
  std::vector<StepId> skipped_steps;
  Verdict verdict;
};

/// The result of `compare`. Names are in the order of their change, largest first, but with the
/// changes that are waiting after the others.
struct Comparison {
  ComparedRun before;
  ComparedRun after;
  Change step;
  /// None unless both runs have kernels.
  std::vector<PartChange> parts;
  std::vector<RangeChange> ranges;
  std::vector<OperatorChange> operators;
  std::vector<KernelChange> kernels;
  /// The limit of --fail-above, as a fraction.
  std::optional<double> limit;
  bool is_regression = false;
  std::vector<Warning> warnings;
};

std::vector<Table> comparison_tables(const Comparison& comparison);

}  // namespace stepwatch

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/findings/verdict.h"
#include "analysis/memory/memory_report.h"
#include "analysis/ranges/names.h"
#include "analysis/recoveries/recoveries.h"
#include "base/run_label.h"
#include "base/warnings.h"
#include "table/distribution.h"
#include "table/table.h"

namespace stepwatch {

/// The ways to time a range. docs/definitions.md has their meanings.
template <class Time>
struct RangeTimes {
  Time host{};
  Time self{};
  Time framework{};
  Time device{};
  Time device_busy{};
  Time launch{};

  /// Calls `combine(mine, theirs)` for each.
  template <class Other, class Combine>
  void zip(const RangeTimes<Other>& other, Combine combine) {
    combine(host, other.host);
    combine(self, other.self);
    combine(framework, other.framework);
    combine(device, other.device);
    combine(device_busy, other.device_busy);
    combine(launch, other.launch);
  }
};

/// Where the time of a step goes. docs/definitions.md has the meanings.
struct Breakdown {
  Nanos host = 0;
  std::optional<Nanos> compute;
  Nanos communication = 0;
  std::optional<Nanos> overlap;
  std::optional<Nanos> idle;
  std::optional<Nanos> wait;

  /// A wait that is unknown in either part is unknown in the sum.
  void add(const Breakdown& other);
};

struct StepRow {
  StepId step = 0;
  Nanos start = 0;
  Breakdown times;
  /// As the verdict sees it.
  std::optional<Nanos> work;
};

/// The totals of one range in one step of one rank.
struct StepRangeRow {
  std::optional<StepId> step;
  /// An index into the list of ranges that goes with the row.
  std::uint32_t range = 0;
  std::int64_t count = 0;
  RangeTimes<std::optional<Nanos>> times;
};

struct OpenRangeRow {
  std::optional<std::int64_t> thread;
  std::optional<StepId> step;
  QualifiedName name;
};

struct RankReport {
  Rank rank = 0;
  /// One file for each capture window, earliest first.
  std::vector<std::string> sources;
  std::string format;
  std::vector<StepRow> steps;
  /// Over those steps or, without steps, over the whole profile.
  Breakdown total{.wait = 0};
  std::vector<StepRangeRow> step_ranges;
  std::vector<OpenRangeRow> open_ranges;
  /// Only on request.
  std::vector<MemoryCurve> memory;
};

struct RangeRow {
  QualifiedName name;
  RangeTimes<Distribution> times;
  /// The innermost listed range that it usually lies in, as an index into the ranges.
  std::optional<std::uint32_t> parent;
};

struct MarkRow {
  QualifiedName name;
  std::int64_t count = 0;
};

struct KernelRow {
  std::string name;
  std::string_view kind;
  Distribution device;
};

struct LaunchRow {
  std::string name;
  Distribution host;
};

/// Texts are empty where they are unknown.
struct LaunchShape {
  std::string name;
  std::string op_type;
  std::string task_type;
  std::optional<std::int64_t> blocks;
  std::string tensors;

  friend auto operator<=>(const LaunchShape&, const LaunchShape&) = default;
};

struct LaunchShapeRow {
  LaunchShape shape;
  Distribution host;
};

/// The result of `summary`. Ranks are in order, and named things costliest first.
struct Report {
  /// Of recordings.
  std::optional<RunLabel> run;
  std::optional<std::int64_t> world_size;
  Verdict verdict;
  std::vector<RankReport> ranks;
  std::vector<RangeRow> ranges;
  std::vector<MarkRow> marks;
  std::vector<KernelRow> kernels;
  std::vector<LaunchRow> launches;
  std::vector<LaunchShapeRow> launch_shapes;
  std::vector<Recovery> recoveries;
  std::vector<Warning> warnings;
};

// These tables refer to `report`, which must outlive them.

/// The tables of the JSON form, in its order.
std::vector<Table> overview_tables(const Report& report);
Table totals_table(const Report& report);
Table ranges_table(const Report& report);
/// The step x range x rank table.
Table step_ranges_table(const Report& report);
Table warnings_table(const std::vector<Warning>& warnings);

}  // namespace stepwatch

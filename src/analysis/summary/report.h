#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/comm/comm_report.h"
#include "analysis/findings/verdict.h"
#include "analysis/job/rank_steps.h"
#include "analysis/kernels/kernel_rows.h"
#include "analysis/kernels/operator_rows.h"
#include "analysis/memory/memory_report.h"
#include "analysis/ranges/range_figures.h"
#include "analysis/recoveries/recoveries.h"
#include "analysis/steps/step_figures.h"
#include "analysis/summary/step_rows.h"
#include "base/run_label.h"
#include "base/warnings.h"
#include "table/distribution.h"
#include "table/table.h"

namespace stepwatch {

struct StepRow {
  StepId step = 0;
  std::optional<Nanos> start;
  Breakdown times;
  std::optional<Nanos> work;
};

/// How long a step, or several, took on the ranks that have it.
struct LengthsOfStep {
  StepId step = 0;
  std::int64_t count = 0;
  Nanos sum = 0;
  Nanos min = 0;
  Nanos max = 0;
  /// The lowest rank that has the longest.
  Rank max_rank = 0;
  bool captures_graph = false;

  void merge(const LengthsOfStep& other);
};

struct RankFacts {
  Rank rank = 0;
  /// One file for each capture window, earliest first.
  std::vector<std::string> sources;
  std::string format;
  /// Empty if unknown.
  std::string host;
  std::optional<std::int64_t> stage;
  std::int64_t devices = 0;
  std::int64_t step_count = 0;
  /// Over those steps or, without steps, over the whole profile.
  Breakdown total{.host = 0, .communication = 0, .wait = 0, .exposed_wait = 0};
  std::vector<OpenRangeRow> open_ranges;
  /// Only on request.
  std::vector<MemoryCurve> memory;
};

struct RankReport : RankFacts {
  /// Of each figure, over the steps in which it is known and no graph is captured. Without steps it
  /// is the total, unless other ranks have steps.
  std::optional<Breakdown> mean;
  // These three only on request.
  StepRows<StepRow> steps;
  StepRows<StepVitals> vitals;
  StepRows<StepRangeRow> step_ranges;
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

/// The result of `summary`. Ranks are in order, and named things costliest first.
struct Report {
  /// Of recordings.
  std::optional<RunLabel> run;
  std::optional<std::int64_t> world_size;
  Verdict verdict;
  std::vector<RankReport> ranks;
  /// In order.
  std::vector<LengthsOfStep> steps;
  CommunicationReport communication;
  std::vector<RangeRow> ranges;
  std::vector<MarkRow> marks;
  std::vector<IdleRow> idle;
  std::vector<OperatorRow> operators;
  /// What one device can do in a second, if the user has said.
  std::optional<double> peak_flops;
  std::vector<KernelRow> kernels;
  std::vector<LaunchRow> launches;
  std::vector<LaunchShapeRow> launch_shapes;
  std::vector<Recovery> recoveries;
  std::vector<Warning> warnings;

  std::vector<StepId> step_ids() const;
};

std::vector<Table> summary_tables(const Report& report);

}  // namespace stepwatch

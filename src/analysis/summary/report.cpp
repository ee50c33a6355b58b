#include "analysis/summary/report.h"

#include <algorithm>

#include "table/common_columns.h"
#include "table/make_table.h"

namespace stepwatch {
namespace {

/// As per_rank_table.
template <class Item>
Table per_step_table(std::string name, std::string_view doc, const Report& report,
                     StepRows<Item> RankReport::* items, auto... declarations) {
  using Row = std::pair<Rank, const Item*>;
  const auto generate = [&report, items](const auto& emit) {
    for (const RankReport& rank : report.ranks)
      (rank.*items).for_each([&](const Item& item) { emit(Row(rank.rank, &item)); });
  };
  return generated_table<Row>(std::move(name), doc, generate, rank_column(&Row::first),
                              columns_of(&Row::second, declarations...));
}

Table ranks_table(const Report& report) {
  return make_table("ranks", "A rank that was read.", report.ranks, rank_column(&RankReport::rank),
                    column(
                        "source", [](const RankReport& rank) { return &rank.sources.front(); },
                        "Its first file."),
                    column("format", &RankReport::format, "The [format](formats.md) of that file."),
                    column("windows", size_of(&RankReport::sources), Unit::kCount,
                           "Its number of files. A rank's recordings count as one."),
                    column("host", unless_empty(&RankReport::host), "The name of its host."),
                    column("stage", &RankReport::stage,
                           "Its [pipeline stage](verdict.md#stages-and-replicas), from 0."),
                    column("devices", &RankReport::devices, Unit::kCount,
                           "How many devices were captured. Its times are the mean over those."),
                    run_columns([&report](const RankReport&) { return &report.run; }));
}

Table steps_table(const Report& report) {
  return per_step_table(
      "steps", "A step of a rank.", report, &RankReport::steps,
      column("step", &StepRow::step, "The step's number."),
      column("start_ns", &StepRow::start, Unit::kTimestamp, "When it began, by its host's clock."),
      columns_of(&StepRow::times),
      column("work_ns", &StepRow::work, Unit::kDuration,
             "Its length less its [exposed wait](definitions.md#work)."));
}

Table vitals_table(const Report& report) {
  using enum Unit;
  const auto of = [](auto Vitals::* figure) {
    return [figure](const StepVitals& row) { return row.vitals.*figure; };
  };
  const auto throttles = [](const StepVitals& row) {
    return row.vitals.throttles ? std::optional(name_throttles(*row.vitals.throttles))
                                : std::nullopt;
  };
  return per_step_table(
      "vitals", "A step of a recording, with [what can make it slow](recording.md#vitals).", report,
      &RankReport::vitals, column("step", &StepVitals::step, "The step's number."),
      column("cpu_ns", of(&Vitals::cpu), kDuration, "How long the thread that runs the step ran."),
      column("run_queue_ns", of(&Vitals::run_queue), kDuration,
             "How long that thread was ready to run, but had no CPU."),
      column("input", of(&Vitals::input), kCount, "The size of the step's input, in elements."),
      column("clock_mhz", of(&Vitals::megahertz), "The clock of the device's cores."),
      column("celsius", of(&Vitals::celsius), "The device's temperature."),
      column("throttled_by", throttles,
             "Any of `power`, `temperature`, `hardware` and `setting`, or else `none`."));
}

Table totals_table(const Report& report) {
  return make_table(
      "totals", "A rank, with the sums over its steps, or the times of a profile without steps.",
      report.ranks, rank_column(&RankReport::rank),
      column("steps", &RankReport::step_count, Unit::kCount, "How many steps it has."),
      columns_of(&RankReport::total));
}

Table ranges_table(const Report& report) {
  const auto count = [](const RangeRow& range) { return range.times.host.count(); };
  const auto parent = [&report](const RangeRow& range) {
    return range.parent ? &report.ranges[*range.parent].name : nullptr;
  };
  return make_table(
      "ranges", "The ranges of one name, on all ranks. The costliest comes first.", report.ranges,
      columns_of(&RangeRow::name), column("count", count, Unit::kCount, "How often it occurred."),
      columns_of(&RangeRow::times),
      column("parent", parent, "The innermost range that holds nearly all its time."));
}

Table marks_table(const Report& report) {
  return make_table("marks", "The marks of one name that are no part of a pair, on all ranks.",
                    report.marks, columns_of(&MarkRow::name),
                    column("count", &MarkRow::count, Unit::kCount, "How often it occurred."));
}

Table step_ranges_table(const Report& report) {
  const auto name = [&report](const StepRangeRow& row) { return &report.ranges[row.range].name; };
  Table table =
      per_step_table("step_ranges", "The ranges of one name in a step of a rank.", report,
                     &RankReport::step_ranges, step_column(&StepRangeRow::step), columns_of(name),
                     StepRangeRow::count_column(), columns_of(&StepRangeRow::times));
  table.is_in_json = false;
  return table;
}

}  // namespace

void LengthsOfStep::merge(const LengthsOfStep& other) {
  if (count == 0 || std::pair(-other.max, other.max_rank) < std::pair(-max, max_rank)) {
    max = other.max;
    max_rank = other.max_rank;
  }
  min = count == 0 ? other.min : std::min(min, other.min);
  count += other.count;
  sum = saturating_add(sum, other.sum);
  captures_graph |= other.captures_graph;
}

std::vector<StepId> Report::step_ids() const {
  std::vector<StepId> ids;
  ids.reserve(steps.size());
  for (const LengthsOfStep& one : steps) ids.push_back(one.step);
  return ids;
}

std::vector<Table> summary_tables(const Report& report) {
  std::vector<Table> tables = verdict_tables(report.verdict);
  tables.insert(tables.end(), {ranks_table(report), steps_table(report), totals_table(report),
                               idle_table(report.idle), vitals_table(report)});
  std::ranges::move(communication_tables(report.communication), std::back_inserter(tables));
  tables.insert(
      tables.end(),
      {ranges_table(report), marks_table(report),
       operators_table(report.operators, report.peak_flops), kernels_table(report.kernels),
       launches_table(report.launches), launch_shapes_table(report.launch_shapes),
       per_rank_table<RankReport, OpenRangeRow>("open_ranges", "A range that never ended.",
                                                report.ranks, &RankReport::open_ranges),
       recoveries_table(report.recoveries), warnings_table(report.warnings),
       step_ranges_table(report)});
  return tables;
}

}  // namespace stepwatch

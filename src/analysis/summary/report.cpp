#include "analysis/summary/report.h"

#include <utility>

namespace stepwatch {
namespace {

using enum ColumnType;
using Row = std::vector<Cell>;

constexpr std::size_t kDistributionWidth = 9;

std::vector<Column> with_distributions(std::vector<Column> columns,
                                       std::initializer_list<const char*> groups) {
  for (const char* group : groups) {
    for (const char* name :
         {"count", "sum", "mean", "min", "p50", "p99", "max", "min_rank", "max_rank"}) {
      columns.push_back({name, std::string_view(name) == "mean" ? kReal : kInteger, group});
    }
  }
  return columns;
}

void append_times(Row& row, const Distribution& times) {
  if (times.count() == 0) {
    row.resize(row.size() + kDistributionWidth);
    return;
  }
  append(row, {times.count(), times.sum(), times.mean(), times.min(), times.quantile(0.5),
               times.quantile(0.99), times.max(), times.min_rank(), times.max_rank()});
}

std::vector<Column> with_breakdown(std::vector<Column> columns) {
  columns.insert(columns.end(), {{"host_ns"},
                                 {"compute_ns"},
                                 {"communication_ns"},
                                 {"overlap_ns"},
                                 {"idle_ns"},
                                 {"wait_ns"}});
  return columns;
}

void append_breakdown(Row& row, const Breakdown& times) {
  append(row, {times.host, cell(times.compute), times.communication, cell(times.overlap),
               cell(times.idle), cell(times.wait)});
}

Table ranks_table(const Report& report) {
  return make_table(
      "ranks",
      {{"rank"}, {"source", kText}, {"format", kText}, {"windows"}, {"run", kText}, {"began_ns"}},
      report.ranks, [&run = report.run](const RankReport& rank, Row& row) {
        append(row, {rank.rank, rank.sources.front(), rank.format, std::ssize(rank.sources),
                     run ? Cell(run->id) : Cell(), run ? Cell(run->began) : Cell()});
      });
}

Table steps_table(const Report& report) {
  std::vector<Column> columns = with_breakdown({{"step"}, {"start_ns"}});
  columns.push_back({"work_ns"});
  return per_rank_table("steps", std::move(columns), report.ranks, &RankReport::steps,
                        [](const StepRow& step, Row& row) {
                          append(row, {step.step, step.start});
                          append_breakdown(row, step.times);
                          row.push_back(cell(step.work));
                        });
}

Table marks_table(const Report& report) {
  return make_table("marks", {{"domain", kText}, {"name", kText}, {"count"}}, report.marks,
                    [](const MarkRow& mark, Row& row) {
                      append(row, {mark.name.domain, mark.name.name, mark.count});
                    });
}

Table kernels_table(const Report& report) {
  return make_table(
      "kernels", with_distributions({{"name", kText}, {"kind", kText}, {"count"}}, {"device_ns"}),
      report.kernels, [](const KernelRow& kernel, Row& row) {
        append(row, {kernel.name, kernel.kind, kernel.device.count()});
        append_times(row, kernel.device);
      });
}

Table launches_table(const Report& report) {
  return make_table("launches", with_distributions({{"name", kText}, {"count"}}, {"host_ns"}),
                    report.launches, [](const LaunchRow& launch, Row& row) {
                      append(row, {launch.name, launch.host.count()});
                      append_times(row, launch.host);
                    });
}

Table launch_shapes_table(const Report& report) {
  const auto text = [](const std::string& value) { return value.empty() ? Cell() : Cell(value); };
  return make_table("launch_shapes",
                    with_distributions({{"name", kText},
                                        {"op_type", kText},
                                        {"task_type", kText},
                                        {"blocks"},
                                        {"tensors", kText},
                                        {"count"}},
                                       {"host_ns"}),
                    report.launch_shapes, [text](const LaunchShapeRow& launch, Row& row) {
                      const auto& [name, op_type, task_type, blocks, tensors] = launch.shape;
                      append(row, {name, text(op_type), text(task_type), cell(blocks),
                                   text(tensors), launch.host.count()});
                      append_times(row, launch.host);
                    });
}

Table open_ranges_table(const Report& report) {
  return per_rank_table(
      "open_ranges", {{"thread"}, {"step"}, {"domain", kText}, {"name", kText}}, report.ranks,
      &RankReport::open_ranges, [](const OpenRangeRow& range, Row& row) {
        append(row, {cell(range.thread), cell(range.step), range.name.domain, range.name.name});
      });
}

}  // namespace

void Breakdown::add(const Breakdown& other) {
  host = saturating_add(host, other.host);
  communication = saturating_add(communication, other.communication);
  add_known(compute, other.compute);
  add_known(overlap, other.overlap);
  add_known(idle, other.idle);
  wait = wait && other.wait ? std::optional(saturating_add(*wait, *other.wait)) : std::nullopt;
}

Table totals_table(const Report& report) {
  return make_table("totals", with_breakdown({{"rank"}, {"steps"}}), report.ranks,
                    [](const RankReport& rank, Row& row) {
                      append(row, {rank.rank, std::ssize(rank.steps)});
                      append_breakdown(row, rank.total);
                    });
}

Table ranges_table(const Report& report) {
  std::vector<Column> columns = with_distributions(
      {{"domain", kText}, {"name", kText}, {"count"}},
      {"host_ns", "self_ns", "framework_ns", "device_ns", "device_busy_ns", "launch_ns"});
  columns.insert(columns.end(), {{"domain", kText, "parent"}, {"name", kText, "parent"}});
  return make_table("ranges", std::move(columns), report.ranges,
                    [&report](const RangeRow& range, Row& row) {
                      const auto& [host, self, framework, device, busy, launch] = range.times;
                      append(row, {range.name.domain, range.name.name, host.count()});
                      for (const auto* times : {&host, &self, &framework, &device, &busy, &launch})
                        append_times(row, *times);
                      if (!range.parent) return append(row, {Null(), Null()});
                      const QualifiedName& parent = report.ranges[*range.parent].name;
                      append(row, {parent.domain, parent.name});
                    });
}

Table step_ranges_table(const Report& report) {
  return per_rank_table(
      "step_ranges",
      {{"step"},
       {"domain", kText},
       {"name", kText},
       {"count"},
       {"host_ns"},
       {"self_ns"},
       {"framework_ns"},
       {"device_ns"},
       {"device_busy_ns"},
       {"launch_ns"}},
      report.ranks, &RankReport::step_ranges, [&report](const StepRangeRow& totals, Row& row) {
        const QualifiedName& name = report.ranges[totals.range].name;
        const auto& [host, self, framework, device, busy, launch] = totals.times;
        append(row, {cell(totals.step), name.domain, name.name, totals.count, cell(host),
                     cell(self), cell(framework), cell(device), cell(busy), cell(launch)});
      });
}

Table warnings_table(const std::vector<Warning>& warnings) {
  return make_table("warnings", {{"code", kText}, {"count"}, {"message", kText}}, warnings,
                    [](const Warning& warning, Row& row) {
                      append(row, {warning.code, warning.count, warning.message});
                    });
}

std::vector<Table> overview_tables(const Report& report) {
  std::vector<Table> tables = verdict_tables(report.verdict);
  tables.insert(tables.end(),
                {ranks_table(report), steps_table(report), totals_table(report),
                 ranges_table(report), marks_table(report), kernels_table(report),
                 launches_table(report), launch_shapes_table(report), open_ranges_table(report),
                 recoveries_table(report.recoveries), warnings_table(report.warnings)});
  return tables;
}

}  // namespace stepwatch

#include "analysis/summary/summary.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <ranges>

#include "analysis/findings/work.h"
#include "analysis/idle/idle_tally.h"
#include "analysis/summary/range_tree.h"
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

std::string_view name_of(TaskKind kind) {
  switch (kind) {
    case TaskKind::kCompute: return "compute";
    case TaskKind::kCommunication: return "communication";
    case TaskKind::kCopy: return "copy";
  }
  std::abort();
}

/// Rows arrive in name order, which therefore breaks ties.
template <class Row, class Cost>
void sort_costliest_first(std::vector<Row>& rows, Cost cost) {
  sort_rows(rows, std::greater{}, cost);
}

void add_names(NameTotals totals, const NameFilter& filter, Report& report) {
  for (auto& [name, times] : totals.ranges) {
    if (filter.admits(name)) report.ranges.push_back({name, std::move(times)});
  }
  for (const auto& [name, count] : totals.marks) {
    if (filter.admits(name)) report.marks.push_back({name, count});
  }
  for (auto& [key, times] : totals.kernels) {
    if (filter.admits(key.first)) {
      report.kernels.push_back({key.first, name_of(key.second), std::move(times)});
    }
  }
  for (auto& [key, times] : totals.operators.calls) {
    if (filter.admits(key.name)) report.operators.push_back({key, std::move(times)});
  }
  for (auto& [name, times] : totals.launches) {
    if (filter.admits(name)) report.launches.push_back({name, std::move(times)});
  }
  for (auto& [shape, times] : totals.launch_shapes) {
    if (filter.admits(shape.name)) report.launch_shapes.push_back({shape, std::move(times)});
  }
  sort_costliest_first(report.launch_shapes,
                       [](const LaunchShapeRow& row) { return row.host.sum(); });
  sort_costliest_first(report.ranges, [](const RangeRow& row) { return row.times.host.sum(); });
  sort_costliest_first(report.operators, [](const OperatorRow& row) { return row.device.sum(); });
  sort_costliest_first(report.marks, &MarkRow::count);
  sort_costliest_first(report.kernels, [](const KernelRow& row) { return row.device.sum(); });
  sort_costliest_first(report.launches, [](const LaunchRow& row) { return row.host.sum(); });
}

Breakdown mean_of(std::span<const StepFigures> steps) {
  const bool has_others = !std::ranges::all_of(steps, &StepFigures::captures_graph);
  Breakdown mean;
  for_each_column(Breakdown::columns(), [&](const auto& figure) {
    std::optional<Nanos> sum;
    std::int64_t count = 0;
    for (const StepFigures& step : steps) {
      if (step.captures_graph && has_others) continue;
      const std::optional<Nanos> time = step.times.*figure.get;
      add_known(sum, time);
      count += time ? 1 : 0;
    }
    if (sum) mean.*figure.get = *sum / count;
  });
  return mean;
}

void add_idle_rows(const JobRank& rank, const NameTable& names, std::vector<IdleRow>& rows) {
  std::map<std::uint32_t, Nanos> totals;
  for (const auto& [step, place, time] : rank.by_step.idleness.cells) {
    const StepFigures* figures = rank.find_step(step);
    if (figures != nullptr && has_usual_idle(*figures))
      totals[place] = saturating_add(totals[place], time);
  }
  const auto steps = std::ranges::count_if(rank.by_step.steps, has_usual_idle);
  for (IdlePart& part : mean_parts(totals, names.idle_places, steps))
    rows.push_back({rank.rank, std::move(part)});
}

/// `places` says where in the report each of the job's ranges is listed, if it is.
RankReport report_rank(JobRank rank, std::span<const std::optional<Nanos>> work,
                       const std::vector<std::optional<std::uint32_t>>& places,
                       const NameFilter& filter) {
  RankReport report{.rank = rank.rank,
                    .sources = std::move(rank.sources),
                    .format = rank.origin.format,
                    .host = rank.origin.host,
                    .stage = rank.stage,
                    .vitals = std::move(rank.by_step.vitals),
                    .memory = std::move(rank.by_step.memory)};
  for (const StepFigures& figures : rank.by_step.steps) {
    if (const auto step = figures.step)
      report.steps.push_back(
          {*step, figures.start, figures.times, work[report.steps.size()], figures.captures_graph});
    report.devices = std::max(report.devices, figures.devices);
    if (&figures == rank.by_step.steps.data()) {
      report.total = figures.times;
    } else {
      merge_row(report.total, figures.times);
    }
  }
  if (!rank.by_step.steps.empty()) report.mean = mean_of(rank.by_step.steps);
  std::vector<StepRangeRow>& rows = report.step_ranges;
  rows.reserve(rank.by_step.cells.size());
  for (const RangeCell& cell : rank.by_step.cells) {
    if (const auto place = places[cell.row.range]) rows.emplace_back(cell.row).range = *place;
  }
  sort_within_steps(rows, std::identity());
  for (OpenRangeRow& row : rank.by_step.open_ranges) {
    if (filter.admits(row.name)) report.open_ranges.push_back(std::move(row));
  }
  return report;
}

}  // namespace

bool NameFilter::admits(const QualifiedName& name) const {
  return (domains.empty() || std::ranges::count(domains, name.domain) > 0) && admits(name.name);
}

Report summarise(Job job, Verdict verdict, const NameFilter& filter) {
  Report report{.run = job.run, .world_size = job.world_size, .verdict = std::move(verdict)};
  const auto work = measure_work(job, report.verdict);
  std::vector<std::optional<std::int64_t>> stages;
  for (const JobRank& rank : job.ranks) stages.push_back(rank.stage);
  report.communication = report_communication(job.communication(), job.matching, stages);
  const std::vector<std::optional<std::uint32_t>> parents = find_parents(job);
  add_names(std::move(job.totals), filter, report);
  const std::vector<QualifiedName>& names = job.name_table.ranges;
  std::vector<std::optional<std::uint32_t>> places(names.size());
  for (std::uint32_t place = 0; place < report.ranges.size(); ++place) {
    places[std::ranges::lower_bound(names, report.ranges[place].name) - names.begin()] = place;
  }
  for (std::size_t range = 0; range < names.size(); ++range) {
    std::optional<std::uint32_t> parent = parents[range];
    while (parent && !places[*parent]) parent = parents[*parent];
    if (const auto place = places[range]; place && parent)
      report.ranges[*place].parent = places[*parent];
  }
  for (JobRank& rank : job.ranks) {
    std::ranges::move(rank.by_step.recoveries, std::back_inserter(report.recoveries));
    add_idle_rows(rank, job.name_table, report.idle);
    report.ranks.push_back(report_rank(std::move(rank), work[report.ranks.size()], places, filter));
  }
  const auto lacks_steps = [](const RankReport& rank) { return rank.steps.empty(); };
  if (!std::ranges::all_of(report.ranks, lacks_steps)) {
    for (RankReport& rank : report.ranks | std::views::filter(lacks_steps)) rank.mean.reset();
  }
  keep_each_once(report.recoveries);
  return report;
}

}  // namespace stepwatch

#include "analysis/summary/summary.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <iterator>
#include <ranges>

#include "analysis/summary/range_tree.h"
#include "base/error.h"
#include "base/sort_rows.h"
#include "base/wire.h"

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

/// Gives each row the index that `place_of` has for its range, and drops those without one.
void renumber(std::vector<StepRangeRow>& rows, auto place_of) {
  std::size_t kept = 0;
  for (const StepRangeRow& row : rows) {
    if (const std::optional<std::uint32_t> place = place_of(row.range))
      (rows[kept++] = row).range = *place;
  }
  rows.resize(kept);
  sort_within_steps(rows);
  // Names that were folded share a place.
  combine(
      rows, [](const StepRangeRow& row) { return std::pair(row.step, row.range); },
      merge_row<StepRangeRow>);
}

[[noreturn]] void refuse_damaged_rows() { throw Error("the rows of a long run are damaged"); }

}  // namespace

bool NameFilter::admits(const QualifiedName& name) const {
  return (domains.empty() || std::ranges::count(domains, name.domain) > 0) && admits(name.name);
}

void Summariser::add(SummaryPart part) {
  if (part.ranks.empty()) return;
  if (!report_.run) report_.run = std::move(part.run);
  if (part.world_size) report_.world_size = part.world_size;
  const auto numbers =
      std::make_shared<const std::vector<std::uint32_t>>(names_.add(std::move(part.totals)));
  for (RankPart& rank : part.ranks) add_rank(std::move(rank), numbers, part.has_later_steps);
  verdict_.add(std::move(part.verdict));
  communication_.merge(std::move(part.communication));
  report_.steps.insert(report_.steps.end(), part.steps.begin(), part.steps.end());
  std::ranges::move(part.recoveries, std::back_inserter(report_.recoveries));
}

template <class Row>
void Summariser::spill(PartRows<Row> part, StepRows<Row>& rows, bool needs_disk,
                       const auto& after_loading) {
  if (part.packed.empty()) return;
  const auto place = needs_disk ? disk_->append(part.packed) : disk_->try_to_append(part.packed);
  std::string kept = place ? std::string() : std::move(part.packed);
  rows.add(part.first_step, [disk = disk_, place, kept = std::move(kept), after_loading] {
    auto block =
        wire::decode<std::vector<Row>>(place ? disk->read(*place) : kept, wire::Integers::kShort);
    if (!block) refuse_damaged_rows();
    after_loading(*block);
    return std::make_shared<const std::vector<Row>>(std::move(*block));
  });
}

void Summariser::add_rank(RankPart part,
                          const std::shared_ptr<const std::vector<std::uint32_t>>& numbers,
                          bool needs_disk) {
  const auto [entry, is_new] = ranks_.try_emplace(part.sums.facts.rank);
  RankSoFar& rank = entry->second;
  if (is_new) {
    rank.sums = std::move(part.sums);
  } else {
    rank.sums.merge(std::move(part.sums));
  }
  for (StepRangeRow row : part.outside_steps) {
    row.range = (*numbers)[row.range];
    const auto [sum, is_first] = rank.outside_steps.try_emplace(row.range, row);
    if (!is_first) merge_row(sum->second, row);
  }
  rank.step_ranges = std::move(part.step_ranges.rows);
  for (StepRangeRow& row : rank.step_ranges) row.range = (*numbers)[row.range];
  RankReport& report = rank.report;
  report.steps.add(std::move(part.steps.rows));
  report.vitals.add(std::move(part.vitals.rows));
  spill(std::move(part.steps), report.steps, needs_disk, [](auto&) {});
  spill(std::move(part.vitals), report.vitals, needs_disk, [](auto&) {});
  spill(std::move(part.step_ranges), report.step_ranges, needs_disk,
        [numbers, places = places_](std::vector<StepRangeRow>& rows) {
          renumber(rows, [&](std::uint32_t range) {
            if (range >= numbers->size()) refuse_damaged_rows();
            return (*places)[(*numbers)[range]];
          });
        });
}

void Summariser::list_ranges(const NameFilter& filter, Report& report) {
  auto [totals, ranges_by_number] = std::move(names_).finish();
  std::vector<QualifiedName> names;
  for (const auto& [name, times] : totals.ranges) names.push_back(name);
  const std::vector<std::optional<std::uint32_t>> parents = find_parents(totals, names);
  add_names(std::move(totals), filter, report);
  Places places(names.size());
  for (std::uint32_t place = 0; place < report.ranges.size(); ++place) {
    places[std::ranges::lower_bound(names, report.ranges[place].name) - names.begin()] = place;
  }
  for (const std::uint32_t range : ranges_by_number) places_->push_back(places[range]);
  for (std::size_t range = 0; range < names.size(); ++range) {
    std::optional<std::uint32_t> parent = parents[range];
    while (parent && !places[*parent]) parent = parents[*parent];
    if (const auto place = places[range]; place && parent)
      report.ranges[*place].parent = places[*parent];
  }
}

RankReport Summariser::finish_rank(RankSoFar rank, const NameFilter& filter) const {
  RankReport report = std::move(rank.report);
  static_cast<RankFacts&>(report) = std::move(rank.sums.facts);
  const BreakdownSums& sums = rank.sums.usual.steps > 0 ? rank.sums.usual : rank.sums.capturing;
  if (sums.steps > 0) report.mean = sums.mean();
  std::erase_if(report.open_ranges,
                [&](const OpenRangeRow& row) { return !filter.admits(row.name); });
  std::vector<StepRangeRow> outside;
  for (const auto& [range, row] : rank.outside_steps) outside.push_back(row);
  for (std::vector<StepRangeRow>* rows : {&outside, &rank.step_ranges})
    renumber(*rows, [&](std::uint32_t range) { return (*places_)[range]; });
  report.step_ranges.add(std::move(outside));
  report.step_ranges.add(std::move(rank.step_ranges));
  return report;
}

Report Summariser::finish(const NameFilter& filter) && {
  Report report = std::move(report_);
  report.verdict = std::move(verdict_).finish();
  report.communication = std::move(communication_).finish();
  list_ranges(filter, report);
  report.ranks.reserve(ranks_.size());
  for (auto& [number, rank] : ranks_) {
    for (IdlePart& part : mean_parts(rank.sums.idle, rank.sums.idle_steps))
      report.idle.push_back({number, std::move(part)});
    report.ranks.push_back(finish_rank(std::move(rank), filter));
    if (report.ranks.back().step_count == 0 && !report.steps.empty())
      report.ranks.back().mean.reset();
  }
  keep_each_once(report.recoveries);
  return report;
}

Report summarise(Job job, Verdict verdict, const NameFilter& filter) {
  Summariser summariser;
  summariser.add(make_part(std::move(job), std::move(verdict), KeptRows::kAll));
  return std::move(summariser).finish(filter);
}

}  // namespace stepwatch

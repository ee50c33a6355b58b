#include "analyze/summary.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>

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
  std::ranges::stable_sort(rows, std::greater{}, cost);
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
  for (auto& [name, times] : totals.launches) {
    if (filter.admits(name)) report.launches.push_back({name, std::move(times)});
  }
  sort_costliest_first(report.ranges, [](const RangeRow& row) { return row.times.host.sum(); });
  sort_costliest_first(report.marks, &MarkRow::count);
  sort_costliest_first(report.kernels, [](const KernelRow& row) { return row.device.sum(); });
  sort_costliest_first(report.launches, [](const LaunchRow& row) { return row.host.sum(); });
}

/// Sorts the rows, and adds up those that windows share: the ones outside every step.
void combine(std::vector<StepRangeRow>& rows) {
  const auto key = [](const StepRangeRow& row) { return std::pair(row.step, row.range); };
  std::ranges::sort(rows, {}, key);
  std::size_t kept = 0;
  for (const StepRangeRow& row : rows) {
    if (kept > 0 && key(rows[kept - 1]) == key(row)) {
      rows[kept - 1].count += row.count;
      rows[kept - 1].times.zip(row.times, add_known);
    } else {
      rows[kept++] = row;
    }
  }
  rows.resize(kept);
}

void add_window(Window window, const std::map<QualifiedName, std::uint32_t>& listed_ranges,
                const NameFilter& filter, RankReport& rank) {
  if (rank.sources.empty() || rank.sources.back() != window.source) {
    rank.sources.push_back(std::move(window.source));
  }
  Timeline& timeline = window.timeline;
  rank.steps.insert(rank.steps.end(), timeline.steps.begin(), timeline.steps.end());
  std::vector<std::optional<std::uint32_t>> places;
  for (const QualifiedName& name : timeline.range_names) {
    const auto listed = listed_ranges.find(name);
    places.push_back(listed != listed_ranges.end() ? std::optional(listed->second) : std::nullopt);
  }
  for (StepRangeRow& row : timeline.step_ranges) {
    if (const auto place = places[row.range]) {
      row.range = *place;
      rank.step_ranges.push_back(row);
    }
  }
  for (OpenRangeRow& row : timeline.open_ranges) {
    if (filter.admits(row.name)) rank.open_ranges.push_back(std::move(row));
  }
}

}  // namespace

bool NameFilter::admits(const QualifiedName& name) const {
  return (domains.empty() || std::ranges::count(domains, name.domain) > 0) && admits(name.name);
}

Report summarise(NameTotals totals, std::vector<Window> windows, const NameFilter& filter) {
  Report report;
  add_names(std::move(totals), filter, report);
  std::map<QualifiedName, std::uint32_t> listed_ranges;
  for (const RangeRow& row : report.ranges) listed_ranges.emplace(row.name, listed_ranges.size());

  std::ranges::stable_sort(windows, {}, &Window::rank);
  for (Window& window : windows) {
    if (window.origin.world_size) report.world_size = window.origin.world_size;
    if (report.ranks.empty() || report.ranks.back().rank != window.rank) {
      report.ranks.push_back({.rank = window.rank, .format = window.origin.format});
    }
    add_window(std::move(window), listed_ranges, filter, report.ranks.back());
  }
  for (RankReport& rank : report.ranks) {
    std::ranges::sort(rank.steps, {}, &StepRow::step);
    combine(rank.step_ranges);
  }
  return report;
}

}  // namespace stepwatch

#include "analysis/charts/make_charts.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "analysis/charts/heat_map.h"
#include "base/interruption.h"
#include "base/sort_rows.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

constexpr std::size_t kHeatMapValues = 1'000'000;
constexpr std::size_t kMostStepPoints = 1000;
constexpr std::size_t kMostMemoryCharts = 6;
constexpr std::size_t kMostMemoryLines = 8;

using RankTimes = std::vector<std::pair<Nanos, Rank>>;

Spread spread_of(RankTimes& times) {
  if (times.empty()) return {};
  std::ranges::sort(times);
  std::vector<Nanos> sorted;
  for (const auto& [time, rank] : times) sorted.push_back(time);
  const auto at = [&](double fraction) { return to_nanos(quantile<Nanos>(sorted, fraction)); };
  const auto highest = std::ranges::lower_bound(sorted, sorted.back()) - sorted.begin();
  return {std::ssize(times),    sorted.front(),       at(0.25), at(0.5), at(0.75), sorted.back(),
          times.front().second, times[highest].second};
}

std::vector<StepTimes> chart_steps(const Report& report, std::span<const StepId> steps) {
  const std::size_t per_point = (steps.size() + kMostStepPoints - 1) / kMostStepPoints;
  std::vector<StepRows<StepRow>::Cursor> cursors;
  for (const RankReport& rank : report.ranks) cursors.emplace_back(rank.steps);
  std::vector<StepTimes> points;
  std::vector<double> medians;
  for (const StepId step : steps) {
    RankTimes times;
    for (std::size_t i = 0; i < cursors.size(); ++i) {
      for (const StepRow& row : cursors[i].at(step))
        times.emplace_back(row.times.length, report.ranks[i].rank);
    }
    const Spread one = spread_of(times);
    if (medians.size() == per_point) medians.clear();
    if (medians.empty()) points.push_back({step, one.min, one.median, one.max, one.max_rank});
    medians.push_back(static_cast<double>(one.median));
    StepTimes& point = points.back();
    if (one.max > point.max) point = {step, point.min, point.median, one.max, one.max_rank};
    point.min = std::min(point.min, one.min);
    if (medians.size() == per_point || step == steps.back()) {
      point.median = to_nanos(median(medians));
    }
  }
  return points;
}

/// The ranges that the verdict blames, and then the costliest.
std::vector<std::uint32_t> choose_ranges(const Report& report) {
  const Verdict& verdict = report.verdict;
  std::set<QualifiedName> blamed;
  if (verdict.likeliest && verdict.likeliest->culprit)
    blamed.insert(verdict.likeliest->culprit->range);
  for (const Finding& finding : verdict.findings) {
    if (finding.culprit) blamed.insert(finding.culprit->range);
  }
  std::vector<std::uint32_t> chosen;
  for (std::uint32_t range = 0; range < report.ranges.size(); ++range) chosen.push_back(range);
  std::ranges::stable_partition(
      chosen, [&](std::uint32_t range) { return blamed.contains(report.ranges[range].name); });
  chosen.resize(std::min(chosen.size(), kMostListed));
  return chosen;
}

std::vector<ListedRange> spread_ranges(const Report& report,
                                       std::span<const std::uint32_t> chosen) {
  std::vector<std::optional<std::size_t>> places(report.ranges.size());
  for (std::size_t place = 0; place < chosen.size(); ++place) places[chosen[place]] = place;
  std::vector<RankTimes> host(chosen.size());
  std::vector<RankTimes> device(chosen.size());
  for (const RankReport& rank : report.ranks) {
    check_interruption();
    const auto add = [&](RankTimes& times, std::optional<Nanos> time) {
      if (!time) return;
      if (times.empty() || times.back().second != rank.rank) times.emplace_back(0, rank.rank);
      times.back().first = saturating_add(times.back().first, *time);
    };
    rank.step_ranges.for_each([&](const StepRangeRow& row) {
      const auto place = places[row.range];
      if (!place) return;
      add(host[*place], row.times.host);
      add(device[*place], on_device(row.times, report.ranges[row.range]));
    });
  }
  std::vector<ListedRange> listed;
  for (std::size_t place = 0; place < chosen.size(); ++place) {
    listed.push_back({chosen[place], spread_of(host[place]), spread_of(device[place])});
  }
  std::ranges::sort(listed, {}, &ListedRange::range);
  return listed;
}

/// A rank's capture windows make one line.
std::vector<MemoryLine> lines_of(const RankReport& rank) {
  Nanos start = INT64_MAX;
  for (const MemoryCurve& curve : rank.memory) start = std::min(start, curve.points.front().time);
  std::map<std::pair<MemoryPool, bool>, MemoryLine> by_pool;
  for (const auto& [pool, is_heap, points] : rank.memory) {
    MemoryLine& line =
        by_pool.try_emplace({pool, is_heap}, MemoryLine{rank.rank, pool, is_heap}).first->second;
    for (const auto& [time, bytes] : points) {
      line.times.push_back(saturating_add(time, -start));
      line.bytes.push_back(bytes);
    }
  }
  std::vector<MemoryLine> lines;
  for (auto& [key, line] : by_pool) lines.push_back(std::move(line));
  return lines;
}

/// Of each kind of memory, lines at even distances from the highest peak to the lowest.
std::vector<MemoryLine> chart_memory(const Report& report) {
  using Peaks = std::vector<std::pair<Bytes, MemoryLine>>;
  std::map<std::tuple<std::string, bool, bool>, Peaks> by_kind;
  for (const RankReport& rank : report.ranks) {
    for (MemoryLine& line : lines_of(rank)) {
      const Bytes peak = std::ranges::max(line.bytes);
      Peaks& peaks = by_kind[{line.pool.domain, line.pool.device.has_value(), line.is_heap}];
      peaks.emplace_back(peak, std::move(line));
    }
  }
  std::vector<Peaks> kinds;
  for (auto& [kind, peaks] : by_kind) {
    sort_rows(peaks, std::greater{}, &Peaks::value_type::first);
    kinds.push_back(std::move(peaks));
  }
  sort_rows(kinds, std::greater{}, [](const Peaks& peaks) { return peaks[0].first; });
  kinds.resize(std::min(kinds.size(), kMostMemoryCharts));
  // Such as the few bytes of the scalars that a GPU job keeps on the host.
  constexpr Bytes kNegligibleAt = 100'000;
  while (kinds.size() > 1 && kinds.back()[0].first < kinds[0][0].first / kNegligibleAt)
    kinds.pop_back();

  std::vector<MemoryLine> lines;
  for (Peaks& peaks : kinds) {
    const std::size_t count = std::min(peaks.size(), kMostMemoryLines);
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t place = count > 1 ? i * (peaks.size() - 1) / (count - 1) : 0;
      lines.emplace_back(std::move(peaks[place].second)).among = std::ssize(peaks);
    }
  }
  return lines;
}

}  // namespace

Charts make_charts(const Report& report, std::size_t runs_on_page) {
  const std::vector<StepId> steps = report.step_ids();
  const std::vector<std::uint32_t> ranges = choose_ranges(report);
  return {.step_count = std::ssize(steps),
          .step_times = chart_steps(report, steps),
          .ranges = spread_ranges(report, ranges),
          .heat_map = make_heat_map(report, steps, ranges, kHeatMapValues / runs_on_page),
          .memory = chart_memory(report)};
}

}  // namespace stepwatch

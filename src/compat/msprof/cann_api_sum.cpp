#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "compat/msprof/samples.h"

namespace stepwatch::msprof {
namespace {

using enum ColumnType;

/// As SQLite's round(): the double's exact value, with halves away from zero.
double round_away(double value, double scale) {
  const double scaled = value * scale;
  const double lost = std::fma(value, scale, -scaled);
  const bool only_looks_like_half = scaled - std::floor(scaled) == 0.5 && lost < 0;
  return (only_looks_like_half ? std::floor(scaled) : std::round(scaled)) / scale;
}

/// As pandas' round(1).
double round_even(double value) { return std::nearbyint(value * 10) / 10; }

double population_deviation(const Statistics& sample) {
  const auto count = static_cast<double>(sample.count);
  return sample.deviation.value_or(0) * std::sqrt((count - 1) / count);
}

struct ApiRow {
  SampleRow sample;
  /// Of the total of its rank, or of all ranks.
  double percent = 0;
  std::string min_ranks;
  std::string max_ranks;
};

/// The rows, costliest first.
std::vector<ApiRow> with_percentages(std::span<const SampleRow> samples) {
  double total = 0;
  for (const SampleRow& sample : samples) total += sample.statistics.sum;
  std::vector<ApiRow> rows;
  for (const SampleRow& sample : samples) {
    rows.push_back({sample, total > 0 ? 100 * sample.statistics.sum / total : 0,
                    fmt::format("{}", fmt::join(sample.min_ranks, ", ")),
                    fmt::format("{}", fmt::join(sample.max_ranks, ", "))});
  }
  std::ranges::stable_sort(rows, std::greater{},
                           [](const ApiRow& row) { return row.sample.statistics.sum; });
  return rows;
}

Table per_rank_table(std::vector<ApiRow> rows) {
  std::vector<Column> columns = {
      {"name", kText}, {"durationRatio", kReal}, {"totalTimeNs"}, {"totalCount"}};
  for (const char* name : {"averageNs", "minNs", "Q1Ns", "medNs", "Q3Ns", "maxNs", "stdev"})
    columns.push_back({name, kReal});
  columns.push_back({"rank"});
  return own_table("CannApiSumRank", columns, std::move(rows), [](const ApiRow& api, Row& row) {
    const Statistics& sample = api.sample.statistics;
    append(row, {api.sample.key.front(), round_away(api.percent, 100), to_nanos(sample.sum),
                 sample.count});
    for (const auto& time :
         {sample.mean, sample.min, sample.q1, sample.median, sample.q3, sample.max}) {
      row.emplace_back(round_away(time.value_or(0), 10));
    }
    append(row, {round_away(population_deviation(sample), 10), api.sample.min_ranks.front()});
  });
}

Table pooled_table(std::vector<ApiRow> rows) {
  std::vector<Column> columns = {
      {"name", kText}, {"timeRatio", kReal}, {"totalTimeNs"}, {"totalCount"}};
  for (const char* name : {"averageNs", "Q1Ns", "medNs", "Q3Ns", "minNs", "maxNs", "stdev"})
    columns.push_back({name, kReal});
  columns.insert(columns.end(), {{"minRank", kText}, {"maxRank", kText}});
  return own_table("CannApiSum", columns, std::move(rows), [](const ApiRow& api, Row& row) {
    const Statistics& sample = api.sample.statistics;
    append(row, {api.sample.key.front(), round_even(api.percent), to_nanos(sample.sum),
                 sample.count, round_even(sample.mean.value_or(0))});
    // With one rank, these must equal that rank's.
    for (const auto& time : {sample.q1, sample.median, sample.q3, sample.min, sample.max}) {
      row.emplace_back(round_away(time.value_or(0), 10));
    }
    append(row, {round_away(population_deviation(sample), 10), api.min_ranks, api.max_ranks});
  });
}

Samples map_calls(const Profile& profile, StepBounds window, const Options&, Warnings& warnings) {
  SampleGrouper<1> by_name;
  for (const Supplement::RuntimeCall& call : profile.supplement.runtime_calls) {
    if (window.includes(call.host.start)) by_name.add({call.name}, call.host.length());
  }
  Samples samples = by_name.take(profile.names);
  if (samples.empty()) warnings.add(Problem::kNoRecipeData, "no CANN calls");
  return samples;
}

Result reduce_calls(std::vector<OfRank<Samples>> ranks, const Options&, Warnings&) {
  SampleTable table;
  std::vector<ApiRow> per_rank;
  for (auto& [rank, samples] : ranks) {
    const std::size_t before = table.per_rank().size();
    table.add(rank, std::move(samples));
    std::ranges::move(with_percentages(std::span(table.per_rank()).subspan(before)),
                      std::back_inserter(per_rank));
  }
  if (per_rank.empty()) return {};
  return {{{pooled_table(with_percentages(table.pooled())), "all_stats.csv"},
           {per_rank_table(std::move(per_rank)), "rank_stats.csv"}}};
}

}  // namespace

Recipe cann_api_sum() {
  return make_recipe<map_calls, reduce_calls>("cann_api_sum", "CannApiSum", {Part::kRuntimeCalls});
}

}  // namespace stepwatch::msprof

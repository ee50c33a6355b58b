#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/sort_rows.h"
#include "compat/msprof/samples.h"

namespace stepwatch::msprof {
namespace {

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
  sort_rows(rows, std::greater{}, [](const ApiRow& row) { return row.sample.statistics.sum; });
  return rows;
}

/// One of the statistics of a call, to a tenth.
constexpr auto rounded_column(std::string_view name, auto get) {
  return their_column(name, [get](const ApiRow& api) {
    return round_away(std::optional(std::invoke(get, api.sample.statistics)).value_or(0), 10);
  });
}

constexpr auto api_totals_columns(auto ratio_column) {
  const auto total = [](const ApiRow& api) { return to_nanos(api.sample.statistics.sum); };
  const auto count = [](const ApiRow& api) { return api.sample.statistics.count; };
  return columns_of(std::identity(), columns_of(&ApiRow::sample, key_column("name", 0)),
                    ratio_column, their_column("totalTimeNs", total),
                    their_column("totalCount", count));
}

Table rank_calls_table(std::vector<ApiRow> rows) {
  const auto ratio = [](const ApiRow& api) { return round_away(api.percent, 100); };
  return own_table(
      "CannApiSumRank", std::move(rows), api_totals_columns(their_column("durationRatio", ratio)),
      rounded_column("averageNs", &Statistics::mean), rounded_column("minNs", &Statistics::min),
      rounded_column("Q1Ns", &Statistics::q1), rounded_column("medNs", &Statistics::median),
      rounded_column("Q3Ns", &Statistics::q3), rounded_column("maxNs", &Statistics::max),
      rounded_column("stdev", population_deviation),
      columns_of(&ApiRow::sample, sample_rank_column("rank")));
}

/// With one rank, the quantiles and extremes must equal that rank's, and so are rounded alike.
Table pooled_calls_table(std::vector<ApiRow> rows) {
  const auto ratio = [](const ApiRow& api) { return round_even(api.percent); };
  const auto mean = [](const ApiRow& api) {
    return round_even(api.sample.statistics.mean.value_or(0));
  };
  return own_table(
      "CannApiSum", std::move(rows), api_totals_columns(their_column("timeRatio", ratio)),
      their_column("averageNs", mean), rounded_column("Q1Ns", &Statistics::q1),
      rounded_column("medNs", &Statistics::median), rounded_column("Q3Ns", &Statistics::q3),
      rounded_column("minNs", &Statistics::min), rounded_column("maxNs", &Statistics::max),
      rounded_column("stdev", population_deviation), their_column("minRank", &ApiRow::min_ranks),
      their_column("maxRank", &ApiRow::max_ranks));
}

Samples map_calls(const Profile& profile, const Batch&, StepBounds window, const Options&,
                  Warnings& warnings) {
  SampleGrouper<1> by_name;
  for (const Operators::RuntimeCall& call : profile.operators.runtime_calls) {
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
  return {{{pooled_calls_table(with_percentages(table.pooled())), "all_stats.csv"},
           {rank_calls_table(std::move(per_rank)), "rank_stats.csv"}}};
}

}  // namespace

Recipe cann_api_sum() {
  return make_recipe<map_calls, reduce_calls>("cann_api_sum", "CannApiSum", {Part::kRuntimeCalls});
}

}  // namespace stepwatch::msprof

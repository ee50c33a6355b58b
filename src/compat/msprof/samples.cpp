#include "compat/msprof/samples.h"

#include <algorithm>

namespace stepwatch::msprof {
namespace {

std::vector<Nanos> merge_all(std::span<const std::vector<Nanos>> sorted_runs) {
  if (sorted_runs.size() == 1) return sorted_runs.front();
  const std::vector<Nanos> left = merge_all(sorted_runs.first(sorted_runs.size() / 2));
  const std::vector<Nanos> right = merge_all(sorted_runs.subspan(sorted_runs.size() / 2));
  std::vector<Nanos> merged(left.size() + right.size());
  std::ranges::merge(left, right, merged.begin());
  return merged;
}

}  // namespace

void SampleTable::add(Rank rank, Samples samples) {
  for (auto& [key, durations] : samples) {
    Pool& pool = pools_[key];
    pool.rows.push_back(per_rank_.size());
    per_rank_.push_back({key, describe(durations), {rank}, {rank}});
    pool.runs.push_back(std::move(durations));
  }
}

std::vector<SampleRow> SampleTable::pooled() const {
  std::vector<SampleRow> rows;
  for (const auto& [key, pool] : pools_) {
    std::vector<Nanos> durations = merge_all(pool.runs);
    SampleRow& all = rows.emplace_back(SampleRow{key, describe(durations)});
    for (const std::size_t index : pool.rows) {
      const SampleRow& one = per_rank_[index];
      if (one.statistics.min == all.statistics.min) all.min_ranks.push_back(one.min_ranks.front());
      if (one.statistics.max == all.statistics.max) all.max_ranks.push_back(one.max_ranks.front());
    }
  }
  return rows;
}

}  // namespace stepwatch::msprof

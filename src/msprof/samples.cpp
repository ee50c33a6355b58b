#include "msprof/samples.h"

namespace stepwatch::msprof {

void SampleTable::add(Rank rank, Samples samples) {
  for (auto& [key, durations] : samples) {
    Pool& pool = pools_[key];
    pool.rows.push_back(per_rank_.size());
    per_rank_.push_back({key, describe(durations), {rank}, {rank}});
    pool.durations.insert(pool.durations.end(), durations.begin(), durations.end());
  }
}

std::vector<SampleRow> SampleTable::pooled() {
  std::vector<SampleRow> rows;
  for (auto& [key, pool] : pools_) {
    SampleRow& all = rows.emplace_back(SampleRow{key, describe(pool.durations)});
    for (const std::size_t index : pool.rows) {
      const SampleRow& one = per_rank_[index];
      if (one.statistics.min == all.statistics.min) all.min_ranks.push_back(one.min_ranks.front());
      if (one.statistics.max == all.statistics.max) all.max_ranks.push_back(one.max_ranks.front());
    }
  }
  return rows;
}

Table statistics_table(std::string name, std::initializer_list<const char*> key_columns,
                       std::vector<SampleRow> rows, bool has_rank) {
  std::vector<Column> columns = with_statistics(text_columns(key_columns));
  if (has_rank) columns.push_back({"Rank"});
  return own_table(std::move(name), std::move(columns), std::move(rows),
                   [has_rank](const SampleRow& sample, Row& row) {
                     row.assign(sample.key.begin(), sample.key.end());
                     append_statistics(row, sample.statistics);
                     if (has_rank) row.emplace_back(sample.min_ranks.front());
                   });
}

}  // namespace stepwatch::msprof

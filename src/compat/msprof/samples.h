#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "compat/msprof/recipe.h"
#include "compat/msprof/tabulate.h"

namespace stepwatch::msprof {

/// The text columns by which durations are grouped.
using Key = std::vector<std::string>;

/// Durations by key, in the order of their code points.
using Samples = std::map<Key, std::vector<Nanos>>;

/// Groups durations by names of a profile. One that lacks a name is dropped, as pandas does.
template <std::size_t kWidth>
class SampleGrouper {
 public:
  void add(const std::array<std::optional<NameId>, kWidth>& names, Nanos duration) {
    Ids ids{};
    for (std::size_t i = 0; i < kWidth; ++i) {
      const std::optional<NameId> name = names.at(i);
      if (!name) return;
      ids.at(i) = *name;
    }
    groups_[ids].push_back(duration);
  }

  Samples take(const StringPool& pool) {
    Samples samples;
    for (auto& [ids, durations] : groups_) {
      Key key;
      for (const NameId id : ids) key.emplace_back(pool[id]);
      samples[key] = std::move(durations);
    }
    return samples;
  }

 private:
  using Ids = std::array<NameId, kWidth>;
  struct Hash {
    std::size_t operator()(const Ids& ids) const noexcept {
      std::size_t hash = 0;
      for (const NameId id : ids) hash = hash * 1'000'003 + index_of(id);
      return hash;
    }
  };

  std::unordered_map<Ids, std::vector<Nanos>, Hash> groups_;
};

/// The durations of one key, on one rank or on all.
struct SampleRow {
  Key key;
  Statistics statistics;
  /// The one rank, or those that hold the extremes, in the order asked for.
  std::vector<Rank> min_ranks;
  std::vector<Rank> max_ranks;
};

/// Collects the samples of ranks, and describes them rank by rank or pooled.
class SampleTable {
 public:
  void add(Rank rank, Samples samples);

  /// By rank, and then by key.
  const std::vector<SampleRow>& per_rank() const { return per_rank_; }
  /// By key.
  std::vector<SampleRow> pooled() const;

 private:
  struct Pool {
    /// Each rank's durations, in order.
    std::vector<std::vector<Nanos>> runs;
    std::vector<std::size_t> rows;
  };
  std::vector<SampleRow> per_rank_;
  std::map<Key, Pool> pools_;
};

constexpr auto key_column(std::string_view name, std::size_t place) {
  return their_column(name, [place](const SampleRow& row) { return &row.key.at(place); });
}

/// For the rows of single ranks.
constexpr auto sample_rank_column(std::string_view name) {
  return their_column(name, [](const SampleRow& row) { return row.min_ranks.front(); });
}

Table pooled_statistics_table(std::string name, std::vector<SampleRow> rows, auto... key_columns) {
  return own_table(std::move(name), std::move(rows), key_columns...,
                   statistics_columns(&SampleRow::statistics));
}

Table rank_statistics_table(std::string name, std::vector<SampleRow> rows, auto... key_columns) {
  return own_table(std::move(name), std::move(rows), key_columns...,
                   statistics_columns(&SampleRow::statistics), sample_rank_column("Rank"));
}

}  // namespace stepwatch::msprof

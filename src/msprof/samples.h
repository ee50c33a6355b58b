#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "msprof/recipe.h"
#include "msprof/tabulate.h"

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
    groups_[names].push_back(duration);
  }

  Samples take(const StringPool& pool) {
    Samples samples;
    for (auto& [names, durations] : groups_) {
      Key key;
      for (const auto& name : names) {
        if (name) key.emplace_back(pool[*name]);
      }
      if (key.size() == kWidth) samples[key] = std::move(durations);
    }
    return samples;
  }

 private:
  std::map<std::array<std::optional<NameId>, kWidth>, std::vector<Nanos>> groups_;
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
  std::vector<SampleRow> pooled();

 private:
  struct Pool {
    std::vector<Nanos> durations;
    std::vector<std::size_t> rows;
  };
  std::vector<SampleRow> per_rank_;
  std::map<Key, Pool> pools_;
};

/// A table of the key, the statistics and, if `has_rank`, the rank.
Table statistics_table(std::string name, std::initializer_list<const char*> key_columns,
                       std::vector<SampleRow> rows, bool has_rank);

}  // namespace stepwatch::msprof

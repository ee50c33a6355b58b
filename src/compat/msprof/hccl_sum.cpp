#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <set>

#include "base/sort_rows.h"
#include "compat/msprof/samples.h"
#include "compat/msprof/stated.h"

namespace stepwatch::msprof {
namespace {

struct RankCommunication {
  Samples by_type;
  Samples by_name;
  std::set<std::string> groups;
};

struct CommunicatorRow {
  std::string name;
  std::string id;
  std::string ranks;
};

std::string group_id(std::string_view name) {
  const std::string digits = group_digest(name);
  return digits.substr(digits.size() - std::min<std::size_t>(digits.size(), 3));
}

RankCommunication map_communication(const Profile& profile, const Batch&, StepBounds window,
                                    const Options&, Warnings& warnings) {
  SampleGrouper<1> by_type;
  SampleGrouper<1> by_name;
  std::set<std::string> groups;
  for (const Operators::CommunicationOperator& one : profile.operators.communication) {
    if (!window.includes(one.device.start)) continue;
    by_type.add({one.type}, one.device.length());
    by_name.add({one.name}, one.device.length());
    if (const auto group = one.group) groups.emplace(profile.names[*group]);
  }
  RankCommunication result{by_type.take(profile.names), by_name.take(profile.names),
                           std::move(groups)};
  if (result.by_name.empty()) warnings.add(Problem::kNoRecipeData, "no communication operators");
  return result;
}

Table top_table(std::vector<SampleRow> rows, std::size_t most) {
  sort_rows(rows, std::greater{}, [](const SampleRow& row) { return row.statistics.mean; });
  rows.resize(std::min(rows.size(), most));
  const auto max_rank = [](const SampleRow& row) { return row.max_ranks.front(); };
  return own_table("HcclTopOpStats", std::move(rows), key_column("OpName", 0),
                   statistics_columns(&SampleRow::statistics), sample_rank_column("MinRank"),
                   their_column("MaxRank", max_rank));
}

Table groups_table(const std::map<std::string, std::set<Rank>>& members) {
  std::vector<CommunicatorRow> rows;
  for (const auto& [name, ranks] : members) {
    rows.push_back({name, group_id(name), fmt::format("{}", fmt::join(ranks, ";"))});
  }
  sort_rows(rows, {}, &CommunicatorRow::id);
  return own_table("HcclGroupNameMap", std::move(rows),
                   their_column("GroupName", &CommunicatorRow::name),
                   their_column("GroupId", &CommunicatorRow::id),
                   their_column("Ranks", &CommunicatorRow::ranks));
}

Result reduce_communication(std::vector<OfRank<RankCommunication>> ranks, const Options& options,
                            Warnings&) {
  SampleTable by_type;
  SampleTable by_name;
  std::map<std::string, std::set<Rank>> members;
  sort_rows(ranks, {}, &OfRank<RankCommunication>::rank);
  for (auto& [rank, operators] : ranks) {
    by_type.add(rank, std::move(operators.by_type));
    by_name.add(rank, std::move(operators.by_name));
    for (const std::string& group : operators.groups) members[group].insert(rank);
  }
  if (by_name.per_rank().empty()) return {};
  return {{
      {pooled_statistics_table("HcclAllRankStats", by_type.pooled(), key_column("OpType", 0)),
       "all_stats.csv"},
      {rank_statistics_table("HcclPerRankStats", by_type.per_rank(), key_column("OpType", 0)),
       "rank_stats.csv"},
      {top_table(by_name.pooled(), options.top_num.value_or(15)), "top_op_stats.csv"},
      {groups_table(members), "group_name_map.csv"},
  }};
}

}  // namespace

Recipe hccl_sum() {
  return make_recipe<map_communication, reduce_communication>("hccl_sum", "HcclSum",
                                                              {Part::kCommunicationOperators});
}

}  // namespace stepwatch::msprof

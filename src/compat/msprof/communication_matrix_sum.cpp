#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "compat/msprof/stated.h"
#include "compat/msprof/tabulate.h"

namespace stepwatch::msprof {
namespace {

using StatedLink = StatedCommunication::Link;

struct MatrixRow {
  std::optional<StepId> step;
  std::string_view name;
  std::string_view group;
  Rank from = 0;
  Rank to = 0;
  std::string_view transport;
  std::string_view operator_name;
  double size = 0;
  double time = 0;
};

/// By a group's digest and a number within it.
using GlobalRanks = std::map<std::string, std::map<std::int64_t, Rank>, std::less<>>;

/// A file's own number in a group is the one that its links start from, or that of a local one.
GlobalRanks find_global_ranks(const std::vector<OfRank<StatedCommunication>>& ranks) {
  GlobalRanks global;
  for (const auto& [rank, stated] : ranks) {
    std::map<NameId, std::int64_t> own;
    for (const StatedLink& link : stated.links) {
      std::int64_t& number = own.try_emplace(link.subject.group, link.from).first->second;
      if (link.from == link.to) number = link.from;
    }
    for (const auto& [group, number] : own) global[std::string(stated.text(group))][number] = rank;
    for (const StatedCommunication::Group& group : stated.groups) {
      std::map<std::int64_t, Rank>& members = global[group_digest(group.id)];
      if (members.size() >= group.members.size()) continue;
      for (std::size_t i = 0; i < group.members.size(); ++i)
        members.try_emplace(i, group.members[i]);
    }
  }
  return global;
}

/// Of the rows that sum up one kind of operator, by step, group and link.
void add_totals(std::vector<MatrixRow>& rows) {
  std::map<std::tuple<std::optional<StepId>, Rank, std::string_view, Rank, std::string_view>,
           MatrixRow>
      totals;
  for (const MatrixRow& one : rows) {
    if (!one.name.ends_with("-total")) continue;
    MatrixRow& total = totals[{one.step, one.from, one.group, one.to, one.transport}];
    total = {one.step,
             kTotal,
             one.group,
             one.from,
             one.to,
             one.transport,
             "",
             total.size + one.size,
             total.time + one.time};
  }
  for (const auto& [key, total] : totals) rows.push_back(total);
}

StatedCommunication map_links(const Profile& profile, const Batch&, StepBounds window,
                              const Options&, Warnings& warnings) {
  if (profile.stated_communication.links.empty())
    warnings.add(Problem::kNoRecipeData, "no links in analysis.db or communication_matrix.json");
  return select_stated(profile.stated_communication, window, &StatedCommunication::links);
}

Result reduce_links(std::vector<OfRank<StatedCommunication>> all, const Options&,
                    Warnings& warnings) {
  const auto ranks = std::make_shared<const decltype(all)>(std::move(all));
  const GlobalRanks global = find_global_ranks(*ranks);
  std::vector<MatrixRow> rows;
  for (const auto& [rank, stated] : *ranks) {
    for (const StatedLink& link : stated.links) {
      const std::string_view group = stated.text(link.subject.group);
      const std::map<std::int64_t, Rank>& members = global.find(group)->second;
      if (!members.contains(link.from) || !members.contains(link.to)) {
        warnings.add(
            Problem::kNothingSelected,
            fmt::format("the other end of some links of group {}, which are left out", group));
        continue;
      }
      rows.push_back({link.subject.step, stated.text(link.subject.name), group,
                      members.at(link.from), members.at(link.to), stated.text(link.transport),
                      stated.text(link.operator_name), link.size, link.time});
    }
  }
  add_totals(rows);
  Table table = own_table(
      "ClusterCommunicationMatrix", std::move(rows),
      their_column("step", [](const MatrixRow& row) { return step_label(row.step); }),
      their_column("hccl_op_name", &MatrixRow::name), their_column("group_name", &MatrixRow::group),
      their_column("src_rank", &MatrixRow::from), their_column("dst_rank", &MatrixRow::to),
      their_column("transport_type", &MatrixRow::transport),
      their_column("op_name", &MatrixRow::operator_name),
      their_column("transit_size", &MatrixRow::size),
      their_column("transit_time", &MatrixRow::time),
      their_column("bandwidth",
                   [](const MatrixRow& row) { return row.time != 0 ? row.size / row.time : 0; }));
  return {{{.table = keeping(ranks, std::move(table)),
            .csv_name = "cluster_communication_matrix.csv",
            .is_for_insight = true}}};
}

}  // namespace

Recipe communication_matrix_sum() {
  return make_recipe<map_links, reduce_links>("communication_matrix_sum", "CommMatrixSum",
                                              kStatedParts);
}

}  // namespace stepwatch::msprof

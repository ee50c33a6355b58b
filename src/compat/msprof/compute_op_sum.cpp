#include <algorithm>
#include <functional>

#include "base/sort_rows.h"
#include "compat/msprof/samples.h"

namespace stepwatch::msprof {
namespace {

struct RankOperators {
  Samples by_type;
  Samples by_name;
};

RankOperators map_compute(const Profile& profile, const Batch&, StepBounds window,
                          const Options& options, Warnings& warnings) {
  SampleGrouper<2> by_type;
  SampleGrouper<4> by_name;
  for (const Operators::ComputeOperator& one : profile.operators.compute) {
    if (!window.includes(one.device.start)) continue;
    by_type.add({one.type, one.task_type}, one.device.length());
    if (options.exclude_op_name) continue;
    by_name.add({one.name, one.type, one.task_type, one.input_shapes}, one.device.length());
  }
  RankOperators result{by_type.take(profile.names), by_name.take(profile.names)};
  if (result.by_type.empty()) warnings.add(Problem::kNoRecipeData, "no compute operators");
  return result;
}

std::vector<SampleRow> costliest_first(std::vector<SampleRow> rows) {
  sort_rows(rows, std::greater{}, [](const SampleRow& row) { return row.statistics.sum; });
  return rows;
}

Result reduce_compute(std::vector<OfRank<RankOperators>> ranks, const Options&, Warnings&) {
  SampleTable by_type;
  SampleTable by_name;
  for (auto& [rank, operators] : ranks) {
    by_type.add(rank, std::move(operators.by_type));
    by_name.add(rank, std::move(operators.by_name));
  }
  if (by_type.per_rank().empty()) return {};
  const auto type = key_column("OpType", 0);
  const auto task = key_column("TaskType", 1);
  return {{
      {pooled_statistics_table("ComputeOpAllRankStats", costliest_first(by_type.pooled()), type,
                               task),
       "all_stats.csv"},
      {rank_statistics_table("ComputeOpPerRankStatsByOpType", costliest_first(by_type.per_rank()),
                             type, task),
       "rank_stats_by_optype.csv"},
      {rank_statistics_table("ComputeOpPerRankStatsByOpName", costliest_first(by_name.per_rank()),
                             key_column("OpName", 0), key_column("OpType", 1),
                             key_column("TaskType", 2), key_column("InputShapes", 3)),
       "rank_stats_by_opname.csv"},
  }};
}

}  // namespace

Recipe compute_op_sum() {
  return make_recipe<map_compute, reduce_compute>("compute_op_sum", "ComputeOpSum",
                                                  {Part::kComputeOperators, Part::kOperatorNames});
}

}  // namespace stepwatch::msprof

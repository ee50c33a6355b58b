#include "analysis/status/job_status.h"

#include "analysis/summary/report.h"

namespace stepwatch {
namespace {

using enum ColumnType;
using Row = std::vector<Cell>;

void append_name(Row& row, const QualifiedName* name) {
  append(row, {name != nullptr ? Cell(name->domain) : Cell(),
               name != nullptr ? Cell(name->name) : Cell()});
}

Table groups_table(const JobStatus& status) {
  return make_table("groups",
                    {{"ranks", kIdList},
                     {"state", kText},
                     {"step"},
                     {"domain", kText},
                     {"range", kText},
                     {"for_ns"},
                     {"text", kText}},
                    status.groups, [](const StatusGroup& group, Row& row) {
                      append(row, {IdList(group.ranks), group.state, cell(group.step)});
                      append_name(row, group.range ? &*group.range : nullptr);
                      append(row, {cell(group.for_time), group.text});
                    });
}

Table rank_states_table(const JobStatus& status) {
  return make_table(
      "ranks",
      {{"rank"},
       {"state", kText},
       {"alive", kBoolean},
       {"exit_status"},
       {"step"},
       {"step_ns"},
       {"domain", kText},
       {"range", kText},
       {"range_ns"},
       {"silent_ns"},
       {"level", kText},
       {"host", kText},
       {"process"},
       {"source", kText}},
      status.ranks, [](const RankStatus& rank, Row& row) {
        append(row, {rank.rank, rank.state, boolean_cell(rank.is_alive), cell(rank.exit_status),
                     cell(rank.step), cell(rank.in_step_for)});
        append_name(row, rank.range ? &rank.range->name : nullptr);
        append(row, {rank.range ? Cell(rank.range->open_for) : Cell(), rank.silent_for, rank.level,
                     rank.host, rank.process, rank.source});
      });
}

Table current_ranges_table(const JobStatus& status) {
  return per_rank_table("open_ranges",
                        {{"process"},
                         {"thread"},
                         {"thread_name", kText},
                         {"domain", kText},
                         {"name", kText},
                         {"open_ns"}},
                        status.ranks, &RankStatus::open_ranges,
                        [](const StatusRange& range, Row& row) {
                          append(row, {range.process, range.thread, range.thread_name,
                                       range.name.domain, range.name.name, range.open_for});
                        });
}

}  // namespace

std::vector<Table> status_tables(const JobStatus& status) {
  const auto give_job = [&status](const RowSink& sink) {
    sink(Row{status.run.id, status.run.began, cell(status.world_size)});
  };
  return {one_row_table("job", {{"run", kText}, {"began_ns"}, {"world_size"}}, give_job),
          groups_table(status),
          rank_states_table(status),
          current_ranges_table(status),
          recoveries_table(status.recoveries),
          warnings_table(status.warnings)};
}

}  // namespace stepwatch

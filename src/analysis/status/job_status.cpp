#include "analysis/status/job_status.h"

#include <algorithm>
#include <iterator>

#include "table/common_columns.h"
#include "table/make_table.h"

namespace stepwatch {
namespace {

using enum Unit;

constexpr auto innermost_range_columns(auto get) {
  return columns_of(get, column("domain", &QualifiedName::domain, "The domain of the range."),
                    column("range", &QualifiedName::name,
                           "The innermost open range of the thread that runs the steps."));
}

Table groups_table(const JobStatus& status) {
  return make_table("groups",
                    "Ranks in the same state, step and range. The smallest group is first.",
                    status.groups, column("ranks", &StatusGroup::ranks, "The ranks."),
                    column("state", &StatusGroup::state, "Their [state](usage.md#status)."),
                    column("step", &StatusGroup::step, "Their latest step."),
                    innermost_range_columns(&StatusGroup::range),
                    column("for_ns", &StatusGroup::for_time, kDuration,
                           "The median time in that range or, without one, in the step."),
                    column("text", &StatusGroup::text, "All of this in a sentence."));
}

Table rank_states_table(const JobStatus& status) {
  return make_table(
      "ranks", "A rank, as the process that runs its steps shows it.", status.ranks,
      rank_column(&RankStatus::rank),
      column("state", &RankStatus::state, "Its [state](usage.md#status)."),
      column("alive", &RankStatus::is_alive, "Whether the process lives; null if that is unknown."),
      column("exit_status", &RankStatus::exit_status, "What it passed to `exit`."),
      column("step", &RankStatus::step, "Its latest step."),
      column("step_ns", &RankStatus::in_step_for, kDuration,
             "How long it has been in that step; null once the step has ended."),
      columns_of(&RankStatus::range, innermost_range_columns(&StatusRange::name),
                 column("range_ns", &StatusRange::open_for, kDuration,
                        "How long it has been in that range.")),
      columns_of(&RankStatus::call,
                 column("operation", &Call::operation,
                        "The collective, send or receive that it stands still for."),
                 column("group", unless_empty(&Call::group), "That operation's group."),
                 column("sequence", &Call::sequence, "Its number in the group.")),
      column("silent_ns", &RankStatus::silent_for, kDuration,
             "The time since its last heartbeat or event."),
      column("level", unless_empty(&RankStatus::level), "The level at which it records."),
      column("host", unless_empty(&RankStatus::host), "Its host."),
      column("process", &RankStatus::process, "The id of the process."),
      column("source", &RankStatus::source, "The recording of the process, or its dump."));
}

Table current_ranges_table(const JobStatus& status) {
  return per_rank_table(
      "open_ranges", "A range that is open, also in a live helper process.", status.ranks,
      &RankStatus::open_ranges, column("process", &StatusRange::process, "The id of its process."),
      column("thread", &StatusRange::thread, "The id of its thread."),
      column("thread_name", &StatusRange::thread_name, "The name of that thread."),
      columns_of(&StatusRange::name),
      column("open_ns", &StatusRange::open_for, kDuration, "How long it has been open."));
}

Table stack_table(const JobStatus& status) {
  Table table = per_rank_table(
      "stack",
      "A frame of a rank's [stack](hangs.md#stacks), the innermost first. In JSON they are a list "
      "in the rank's row of `ranks`, or null.",
      status.ranks, &RankStatus::stack, column("file", &StackFrame::file, "The source file."),
      column("line", &StackFrame::line, "The line in it."),
      column("function", &StackFrame::function, "The function."));
  table.parent = "ranks";
  return table;
}

}  // namespace

std::vector<Table> status_tables(const JobStatus& status) {
  std::vector tables = {one_row_table("job", "The job.", status, run_columns(&JobStatus::run),
                                      column("world_size", &JobStatus::world_size, kCount,
                                             "How many ranks it says that it has.")),
                        groups_table(status),
                        rank_states_table(status),
                        stack_table(status),
                        current_ranges_table(status),
                        recoveries_table(status.recoveries),
                        warnings_table(status.warnings)};
  std::ranges::copy(stop_tables(status.stop), std::inserter(tables, tables.begin() + 1));
  return tables;
}

}  // namespace stepwatch

#include "analysis/findings/verdict.h"

namespace stepwatch {
namespace {

using enum ColumnType;
using Row = std::vector<Cell>;
using Status = Verdict::Status;

std::string_view name_of(Status status) {
  switch (status) {
    case Status::kStraggler: return "straggler";
    case Status::kUneven: return "uneven";
    case Status::kMovingStall: return "moving_stall";
    case Status::kIsolatedStall: return "isolated_stall";
    case Status::kBalanced: return "balanced";
    default: return "too_little_data";
  }
}

Cell range_cell(const std::optional<Culprit>& culprit) {
  return culprit ? Cell(culprit->range.name) : Cell();
}

Table verdict_table(const Verdict& verdict) {
  return one_row_table(
      "verdict",
      {{"status", kText},
       {"message", kText},
       {"steps", kIdList},
       {"skipped_steps", kIdList},
       {"peer_groups"},
       {"unjudged_ranks", kIdList},
       {"fast_ranks", kIdList},
       {"likeliest_rank"},
       {"stall_range", kText},
       {"stall_ns_per_step"}},

      [&verdict](const RowSink& sink) {
        const std::string message = put_in_words(verdict, 1).front().claim;
        const auto& likeliest = verdict.likeliest;
        sink(Row{name_of(verdict.status), message, verdict.judged_steps, verdict.skipped_steps,
                 std::ssize(verdict.peer_groups), verdict.without_peers, verdict.fast_ranks,
                 likeliest ? Cell(likeliest->rank) : Cell(), range_cell(verdict.stall_culprit),
                 verdict.stalls.empty() ? Cell() : Cell(verdict.stall_excess_per_step)});
      });
}

void append_straggler(const Straggler& one, Row& row) {
  using namespace std::string_view_literals;
  append(row, {one.rank, range_cell(one.culprit), one.excess_per_step, one.share_of_step,
               one.is_always_slow ? "always"sv : "some_steps"sv, one.slow_steps,
               one.host.empty() ? Cell() : Cell(one.host), one.is_host_slow ? "host"sv : "rank"sv,
               one.peer_count});
  if (const auto& culprit = one.culprit) {
    append(row, {culprit->range.domain, culprit->on_device ? "device"sv : "host"sv, culprit->excess,
                 culprit->peers, cell(culprit->ratio())});
  } else {
    row.resize(row.size() + 5);
  }
  if (const auto& arrivals = one.arrivals) {
    append(row,
           {arrivals->collectives, arrivals->last_at, arrivals->own_wait, arrivals->peers_wait});
  } else {
    row.resize(row.size() + 4);
  }
}

}  // namespace

std::vector<Table> verdict_tables(const Verdict& verdict) {
  const std::vector<Column> straggler_columns = {{"rank"},
                                                 {"range", kText},
                                                 {"excess_ns_per_step"},
                                                 {"share_of_step", kReal},
                                                 {"pattern", kText},
                                                 {"steps", kIdList},
                                                 {"host", kText},
                                                 {"scope", kText},
                                                 {"peers"},
                                                 {"domain", kText, "in_range"},
                                                 {"side", kText, "in_range"},
                                                 {"excess_ns", kInteger, "in_range"},
                                                 {"peers_ns", kInteger, "in_range"},
                                                 {"ratio", kReal, "in_range"},
                                                 {"collectives", kInteger, "arrivals"},
                                                 {"last", kInteger, "arrivals"},
                                                 {"wait_ns", kInteger, "arrivals"},
                                                 {"peers_wait_ns", kInteger, "arrivals"}};
  return {verdict_table(verdict),
          make_table("stragglers", straggler_columns, verdict.stragglers, append_straggler),
          make_table("stalls", {{"rank"}, {"step"}, {"excess_ns"}}, verdict.stalls,
                     [](const Stall& stall, Row& row) {
                       append(row, {stall.rank, stall.step, stall.excess});
                     })};
}

}  // namespace stepwatch

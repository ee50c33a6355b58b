#include "analysis/memory/memory_report.h"

#include "analysis/summary/report.h"

namespace stepwatch {
namespace {

using enum ColumnType;
using Row = std::vector<Cell>;

std::vector<Column> with_use(std::vector<Column> columns) {
  columns.insert(columns.end(), {{"bytes", kInteger, "peak"},
                                 {"time_ns", kInteger, "peak"},
                                 {"step", kInteger, "peak"},
                                 {"range", kText, "peak"},
                                 {"heap_peak_bytes"},
                                 {"growth_bytes_per_step", kReal},
                                 {"unreleased_bytes"}});
  return columns;
}

void append_use(Row& row, const MemoryUse& use) {
  if (const auto& peak = use.peak) {
    append(row, {peak->bytes, peak->time, cell(peak->step), cell(peak->range)});
  } else {
    row.resize(row.size() + 4);
  }
  append(row, {cell(use.heap_peak), cell(use.growth_per_step), use.unreleased});
}

Table rank_memory_table(const MemoryReport& report) {
  std::vector<Column> columns = with_use({{"rank"}});
  columns.insert(columns.end(),
                 {{"double_releases"}, {"unknown_releases"}, {"double_registrations"}});
  return make_table(
      "ranks", std::move(columns), report.ranks, [](const RankMemory& rank, Row& row) {
        append(row, {rank.rank});
        append_use(row, rank.use);
        append(row, {rank.double_releases, rank.unknown_releases, rank.double_registrations});
      });
}

Table pools_table(const MemoryReport& report) {
  return per_rank_table("pools", with_use({{"device"}, {"domain", kText}}), report.ranks,
                        &RankMemory::pools, [](const PoolUse& one, Row& row) {
                          append(row, {cell(one.pool.device), one.pool.domain});
                          append_use(row, one.use);
                        });
}

Table step_memory_table(const MemoryReport& report) {
  const auto give_rows = [&report](const RowSink& sink) {
    for (const RankMemory& rank : report.ranks) {
      for (const auto& [pool, use, steps] : rank.pools) {
        for (const MemoryStep& step : steps) {
          sink(Row{rank.rank, cell(pool.device), pool.domain, step.step, step.peak, step.at_end,
                   step.growth});
        }
      }
    }
  };
  return {"steps",
          {{"rank"},
           {"device"},
           {"domain", kText},
           {"step"},
           {"peak_bytes"},
           {"end_bytes"},
           {"growth_bytes"}},
          give_rows};
}

Table unreleased_table(const MemoryReport& report) {
  return per_rank_table("unreleased",
                        {{"device"},
                         {"domain", kText},
                         {"kind", kText},
                         {"name", kText},
                         {"range", kText},
                         {"step"},
                         {"count"},
                         {"bytes"}},
                        report.ranks, &RankMemory::unreleased, [](const Unreleased& one, Row& row) {
                          append(row, {cell(one.pool.device), one.pool.domain,
                                       std::string_view(one.is_heap ? "heap" : "region"), one.name,
                                       cell(one.range), cell(one.step), one.count, one.bytes});
                        });
}

}  // namespace

std::vector<Table> memory_tables(const MemoryReport& report) {
  return {rank_memory_table(report), pools_table(report), step_memory_table(report),
          unreleased_table(report), warnings_table(report.warnings)};
}

}  // namespace stepwatch

#include "analysis/memory/memory_report.h"

#include "table/common_columns.h"
#include "table/make_table.h"

namespace stepwatch {
namespace {

using enum Unit;

constexpr auto pool_columns(auto get) {
  return columns_of(get, column("device", &MemoryPool::device, "The device; null for the host."),
                    column("domain", &MemoryPool::domain, "The domain that it was registered in."));
}

constexpr auto use_columns(auto get) {
  return columns_of(
      get,
      column_group("peak", &MemoryUse::peak, "The most that regions held at once.",
                   column("bytes", &MemoryPeak::bytes, kBytes, "How much that was."),
                   column("time_ns", &MemoryPeak::time, kTimestamp, "When it was reached."),
                   column("step", &MemoryPeak::step, "In which step."),
                   column("range", &MemoryPeak::range, "In which range.")),
      column("heap_peak_bytes", &MemoryUse::heap_peak, kBytes, "The most that heaps held at once."),
      column("growth_bytes_per_step", &MemoryUse::growth_per_step, kBytes,
             "The mean change from the end of the first step to the end of the last."),
      column("unreleased_bytes", &MemoryUse::unreleased, kBytes,
             "What regions still held at the end."));
}

Table rank_memory_table(const MemoryReport& report) {
  return make_table("ranks", "A rank, with all its pools together.", report.ranks,
                    rank_column(&RankMemory::rank), use_columns(&RankMemory::use),
                    column("double_releases", &RankMemory::double_releases, kCount,
                           "How often it released what it had released already."),
                    column("unknown_releases", &RankMemory::unknown_releases, kCount,
                           "How often it released what it had never registered."),
                    column("double_registrations", &RankMemory::double_registrations, kCount,
                           "How often it registered an address that was still registered."));
}

Table step_memory_table(const MemoryReport& report) {
  struct Row {
    Rank rank = 0;
    const MemoryPool* pool = nullptr;
    MemoryStep step;
  };
  const auto generate = [&report](const auto& emit) {
    for (const RankMemory& rank : report.ranks) {
      for (const PoolUse& one : rank.pools) {
        for (const MemoryStep& step : one.steps) emit(Row{rank.rank, &one.pool, step});
      }
    }
  };
  return generated_table<Row>(
      "steps", "The regions of a pool in one step.", generate, rank_column(&Row::rank),
      pool_columns(&Row::pool),
      columns_of(
          &Row::step, column("step", &MemoryStep::step, "The step's number."),
          column("peak_bytes", &MemoryStep::peak, kBytes, "The most that they held in it."),
          column("end_bytes", &MemoryStep::at_end, kBytes, "What they held at its end."),
          column("growth_bytes", &MemoryStep::growth, kBytes, "The change since its start.")));
}

Table unreleased_table(const MemoryReport& report) {
  const auto kind = [](const Unreleased& one) {
    return std::string_view(one.is_heap ? "heap" : "region");
  };
  return per_rank_table(
      "unreleased", "What one range registered in one step under one name, and never released.",
      report.ranks, &RankMemory::unreleased, pool_columns(&Unreleased::pool),
      column("kind", kind, "`region` or `heap`."),
      column("name", &Unreleased::name, "The name that it was given."),
      column("range", &Unreleased::range, "The innermost range in which it was registered."),
      column("step", &Unreleased::step, "The step in which it was."),
      column("count", &Unreleased::count, kCount, "How many blocks it is."),
      column("bytes", &Unreleased::bytes, kBytes, "Their size in all."));
}

}  // namespace

std::vector<Table> memory_tables(const MemoryReport& report) {
  return {
      rank_memory_table(report),
      per_rank_table("pools", "The memory of one domain on one device of a rank.", report.ranks,
                     &RankMemory::pools, pool_columns(&PoolUse::pool), use_columns(&PoolUse::use)),
      step_memory_table(report), unreleased_table(report), warnings_table(report.warnings)};
}

}  // namespace stepwatch

#include "analysis/memory/memory_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/ranges/names.h"
#include "base/sort_rows.h"
#include "base/text.h"
#include "base/units.h"
#include "output/text/document.h"

namespace stepwatch {
namespace {

Bytes peak_of(const MemoryUse& use) {
  return use.peak ? use.peak->bytes : use.heap_peak.value_or(0);
}

std::string size_cell(std::optional<double> bytes) { return bytes ? format_bytes(*bytes) : ""; }

std::string name_of(const MemoryPool& pool) {
  return QualifiedName{pool.domain, pool.device ? fmt::format("device {}", *pool.device) : "host"}
      .display();
}

std::string place_of(const MemoryPeak& peak) {
  return (peak.range ? fmt::format(", in `{}`", *peak.range) : "") +
         (peak.step ? fmt::format("{} at step {}", peak.range ? "" : ",", *peak.step) : "");
}

std::string scope(std::size_t rows, std::size_t top, std::string_view order) {
  return rows > top ? fmt::format("top {} of {} by {}", top, rows, order)
                    : fmt::format("by {}", order);
}

void add_findings(const MemoryReport& report, TextDocument& document) {
  const auto& ranks = report.ranks;
  const RankMemory& highest =
      *std::ranges::max_element(ranks, {}, [](const RankMemory& one) { return peak_of(one.use); });
  document.add_paragraph(
      fmt::format("The highest peak is {} on rank {}{}.",
                  format_bytes(static_cast<double>(peak_of(highest.use))), highest.rank,
                  highest.use.peak ? place_of(*highest.use.peak) : ""),
      Emphasis::kHeading);
  const RankMemory& growing = *std::ranges::max_element(
      ranks, {}, [](const RankMemory& one) { return one.use.growth_per_step; });
  if (const auto growth = growing.use.growth_per_step; growth > 0) {
    document.add_paragraph(fmt::format("The memory of rank {} grows by {} a step.", growing.rank,
                                       format_bytes(growth.value_or(0))),
                           Emphasis::kWarning);
  } else if (growth) {
    document.add_paragraph("No rank's memory grows from step to step.");
  }
  const auto add_count = [&](std::int64_t RankMemory::* count, std::string_view what) {
    std::int64_t total = 0;
    std::vector<Rank> where;
    for (const RankMemory& rank : ranks) {
      total += rank.*count;
      if (rank.*count > 0) where.push_back(rank.rank);
    }
    if (total == 0) return;
    document.add_paragraph(fmt::format("{}, on rank {}.", counted(total, what), format_ids(where)),
                           Emphasis::kWarning);
  };
  add_count(&RankMemory::double_releases, "double release");
  add_count(&RankMemory::unknown_releases, "unknown release");
  add_count(&RankMemory::double_registrations, "double registration");
}

void add_pools(const MemoryReport& report, std::size_t top, TextDocument& document) {
  std::vector<std::pair<Rank, const PoolUse*>> rows;
  for (const RankMemory& rank : report.ranks) {
    for (const PoolUse& pool : rank.pools) rows.emplace_back(rank.rank, &pool);
  }
  sort_rows(rows, {}, [](const auto& row) { return -peak_of(row.second->use); });
  Grid grid({{"memory"},
             {"rank"},
             {"peak"},
             {"at step", 2},
             {"in range", 4, true},
             {"heaps", 3},
             {"growth a step", 1},
             {"unreleased", 1}});
  for (const auto& [rank, one] : std::span(rows).first(std::min(top, rows.size()))) {
    const MemoryUse& use = one->use;
    const MemoryPeak peak = use.peak.value_or(MemoryPeak{});
    grid.add_row({name_of(one->pool), std::to_string(rank), use.peak ? size_cell(peak.bytes) : "",
                  peak.step ? std::to_string(*peak.step) : "", peak.range.value_or(""),
                  size_cell(use.heap_peak), size_cell(use.growth_per_step),
                  use.unreleased > 0 ? size_cell(use.unreleased) : ""});
  }
  document.add_section("Peaks", scope(rows.size(), top, "peak"), grid);
}

/// A leak repeats in every step and on every rank, so the text puts those together.
void add_unreleased(const MemoryReport& report, std::size_t top, TextDocument& document) {
  struct Total {
    const Unreleased* first = nullptr;
    std::int64_t count = 0;
    Bytes bytes = 0;
    std::vector<Rank> ranks;
    std::vector<StepId> steps;
  };
  std::map<std::tuple<std::string, std::string, std::optional<std::string>>, Total> totals;
  for (const RankMemory& rank : report.ranks) {
    for (const Unreleased& one : rank.unreleased) {
      if (one.is_heap) continue;
      Total& total = totals[{one.pool.domain, one.name, one.range}];
      total.first = &one;
      total.count += one.count;
      total.bytes = saturating_add(total.bytes, one.bytes);
      total.ranks.push_back(rank.rank);
      if (one.step) total.steps.push_back(*one.step);
    }
  }
  if (totals.empty()) return;
  std::vector<Total> rows;
  for (auto& [key, total] : totals) rows.push_back(std::move(total));
  sort_rows(rows, {}, [](const Total& total) { return -total.bytes; });
  Grid grid({{"region"},
             {"size"},
             {"count", 2},
             {"registered in", 1, true},
             {"steps", 3, true},
             {"ranks", 4, true}});
  for (const Total& total : std::span(rows).first(std::min(top, rows.size()))) {
    const Unreleased& one = *total.first;
    grid.add_row({QualifiedName{one.pool.domain, one.name}.display(), size_cell(total.bytes),
                  format_count(total.count), one.range.value_or(""), format_ids(total.steps, 3),
                  format_ids(total.ranks, 3)});
  }
  document.add_section("Never released", scope(rows.size(), top, "size"), grid);
}

}  // namespace

std::string render_memory(const MemoryReport& report, const Terminal& terminal, std::size_t top) {
  TextDocument document(terminal);
  add_findings(report, document);
  add_pools(report, top, document);
  add_unreleased(report, top, document);
  return document.take();
}

}  // namespace stepwatch

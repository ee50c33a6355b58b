#include "analysis/charts/page_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "analysis/compare/comparison_text.h"
#include "analysis/summary/summary_text.h"
#include "base/text.h"
#include "output/text/terminal.h"

namespace stepwatch {
namespace {

using enum ColumnType;
using Row = std::vector<Cell>;

constexpr std::size_t kMostStatements = 5;
constexpr std::size_t kLongestName = 300;
constexpr std::size_t kLongestMessage = 4000;

/// Texts that differ only in what is left out stay different.
std::string shorten(const std::string& text, std::size_t longest) {
  const std::string shorter = abbreviate(text, longest);
  return shorter == text
             ? text
             : fmt::format("{} #{:06x}", shorter, std::hash<std::string>()(text) & 0xFF'FFFF);
}

/// Keeps the first rows of a table, and makes its texts short and fit to show.
Table for_page(Table table, std::size_t most_rows = kMostListed,
               std::size_t longest = kLongestName) {
  table.for_each_row = [rows = table.for_each_row, most_rows, longest](const RowSink& sink) {
    std::size_t count = 0;
    rows([&](std::span<const Cell> cells) {
      if (++count > most_rows) return;
      Row row(cells.begin(), cells.end());
      std::vector<std::string> texts(row.size());
      for (std::size_t i = 0; i < row.size(); ++i) {
        if (const auto* text = std::get_if<std::string_view>(&row[i])) {
          row[i] = texts[i] = shorten(to_printable(*text), longest);
        }
      }
      sink(row);
    });
  };
  return table;
}

/// Keeps the columns, or groups of them, with these names.
Table only(Table table, std::initializer_list<std::string_view> names) {
  std::vector<std::size_t> kept;
  const std::vector<Column> all = std::exchange(table.columns, {});
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!is_any_of(all[i].flat_name(), names) && !is_any_of(all[i].group, names)) continue;
    kept.push_back(i);
    table.columns.push_back(all[i]);
  }
  table.for_each_row = [rows = table.for_each_row, kept](const RowSink& sink) {
    Row row;
    rows([&](std::span<const Cell> cells) {
      row.clear();
      for (const std::size_t i : kept) row.push_back(cells[i]);
      sink(row);
    });
  };
  return table;
}

Table statements_table(std::vector<Statement> statements) {
  return for_page({"statements",
                   {{"claim", kText}, {"evidence", kText}},
                   [statements = std::move(statements)](const RowSink& sink) {
                     for (const auto& [claim, evidence] : statements) sink(Row{claim, evidence});
                   }},
                  kMostListed, kLongestMessage);
}

/// The bytes of `items` in Base64, from which a script makes a typed array.
template <class Item>
std::string pack(const std::vector<Item>& items) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  unsigned bits = 0;
  int count = 0;
  for (const std::byte byte : std::as_bytes(std::span(items))) {
    bits = bits << 8 | std::to_integer<unsigned>(byte);
    for (count += 8; count >= 6; count -= 6) text += kDigits[bits >> (count - 6) & 63];
  }
  if (count > 0) text += kDigits[bits << (6 - count) & 63];
  return text;
}

std::vector<Table> heat_map_tables(const HeatMap& map) {
  const auto packed = [&map](const RowSink& sink) {
    sink(Row{static_cast<std::int64_t>(map.ranks_per_row),
             static_cast<std::int64_t>(map.steps_per_column), pack(map.spots), pack(map.values),
             pack(map.medians)});
  };
  return {one_row_table("heat_map",
                        {{"ranks_per_row"},
                         {"steps_per_column"},
                         {"spots", kText},
                         {"values", kText},
                         {"medians", kText}},
                        packed),
          make_table("columns", {{"first"}, {"last"}}, map.columns,
                     [](Interval steps, Row& row) { append(row, {steps.start, steps.end}); }),
          make_table("layers", {{"measure", kText}, {"range"}}, map.layers,
                     [](const HeatMap::Layer& layer, Row& row) {
                       append(row, {layer.measure, cell<std::int64_t>(layer.range)});
                     }),
          make_table("baselines", {{"step"}, {"column"}, {"median_spot"}}, map.baselines,
                     [](const HeatMap::Baseline& one, Row& row) {
                       append(row, {cell(one.step), std::int64_t{one.column},
                                    std::int64_t{one.median_spot}});
                     })};
}

void append_side(Row& row, const Distribution& times, const Spread& spread) {
  constexpr std::size_t kWidth = 12;
  if (times.count() == 0) return row.resize(row.size() + kWidth);
  append(row,
         {times.sum(), times.mean(), times.quantile(0.99), times.max(), spread.ranks, spread.min,
          spread.q1, spread.median, spread.q3, spread.max, spread.min_rank, spread.max_rank});
}

Table listed_ranges_table(const Report& report, const Charts& charts) {
  std::vector<Column> columns = {{"id"},          {"parent"}, {"domain", kText},
                                 {"name", kText}, {"count"},  {"self"}};
  for (const char* side : {"host", "device"}) {
    for (const char* name : {"sum", "mean", "p99", "max", "ranks", "lowest", "q1", "median", "q3",
                             "highest", "lowest_rank", "highest_rank"}) {
      columns.push_back({name, kInteger, side});
    }
  }
  return for_page(
      make_table("ranges", columns, charts.ranges, [&report](const ListedRange& listed, Row& row) {
        const RangeRow& range = report.ranges[listed.range];
        const auto& times = range.times;
        append(row, {std::int64_t{listed.range}, cell<std::int64_t>(range.parent),
                     range.name.domain, range.name.name, times.host.count(),
                     times.self.count() > 0 ? Cell(times.self.sum()) : Cell()});
        append_side(row, times.host, listed.host);
        append_side(row, on_device(times, range), listed.device);
      }));
}

Table about_table(const Report& report, const Charts& charts) {
  const auto give_row = [&report, &charts](const RowSink& sink) {
    std::int64_t open_ranges = 0;
    for (const RankReport& rank : report.ranks) open_ranges += std::ssize(rank.open_ranges);
    sink(Row{describe_sources(report), charts.step_count, std::ssize(report.ranges),
             std::ssize(report.kernels), std::ssize(report.launches), std::ssize(report.marks),
             open_ranges});
  };
  return for_page(one_row_table("about",
                                {{"sources", kText},
                                 {"steps"},
                                 {"ranges"},
                                 {"kernels"},
                                 {"launches"},
                                 {"marks"},
                                 {"open_ranges"}},
                                give_row),
                  1, kLongestMessage);
}

Table memory_table(const Charts& charts) {
  return for_page(make_table("memory",
                             {{"rank"},
                              {"device"},
                              {"domain", kText},
                              {"is_heap", kBoolean},
                              {"among"},
                              {"times", kIdList},
                              {"bytes", kIdList}},
                             charts.memory, [](const MemoryLine& line, Row& row) {
                               append(row, {line.rank, cell(line.pool.device), line.pool.domain,
                                            boolean_cell(line.is_heap), line.among, line.times,
                                            line.bytes});
                             }));
}

/// What the page takes of a table of the JSON form, if anything.
std::optional<Table> adapt(Table table, bool with_lists) {
  const std::string name = table.name;
  if (name == "verdict") return only(std::move(table), {"status", "skipped_steps"});
  if (name == "totals") return table;
  if (name == "stragglers")
    return for_page(only(std::move(table), {"rank", "range", "in_range_domain", "in_range_side"}));
  if (name == "recoveries") return for_page(std::move(table), SIZE_MAX);
  if (!with_lists) return std::nullopt;
  if (name == "warnings") return for_page(std::move(table), kMostListed, kLongestMessage);
  if (is_any_of(name, {"kernels", "launches", "marks", "open_ranges"}))
    return for_page(std::move(table));
  return std::nullopt;
}

}  // namespace

std::vector<Table> run_tables(const Report& report, const Charts& charts, bool with_lists) {
  std::vector<Table> tables = heat_map_tables(charts.heat_map);
  tables.insert(
      tables.end(),
      {about_table(report, charts), statements_table(put_in_words(report.verdict, kMostStatements)),
       listed_ranges_table(report, charts), memory_table(charts),
       make_table("step_times", {{"step"}, {"min"}, {"median"}, {"max"}, {"max_rank"}},
                  charts.step_times, [](const StepTimes& one, Row& row) {
                    append(row, {one.step, one.min, one.median, one.max, one.max_rank});
                  })});
  for (Table& table : overview_tables(report)) {
    if (auto adapted = adapt(std::move(table), with_lists)) tables.push_back(std::move(*adapted));
  }
  return tables;
}

std::vector<Table> change_tables(const Comparison& comparison) {
  std::vector<Table> tables = {
      statements_table(put_in_words(comparison)),
      one_row_table("about", {{"ranges"}, {"kernels"}}, [&comparison](const RowSink& sink) {
        sink(Row{std::ssize(comparison.ranges), std::ssize(comparison.kernels)});
      })};
  for (Table& table : comparison_tables(comparison)) {
    if (is_any_of(table.name, {"base", "new"})) continue;
    const std::size_t longest = table.name == "warnings" ? kLongestMessage : kLongestName;
    tables.push_back(for_page(std::move(table), kMostListed, longest));
  }
  return tables;
}

}  // namespace stepwatch

#include "table/table.h"

#include <algorithm>
#include <array>
#include <utility>

namespace stepwatch {

std::string_view name_of(ColumnType type) {
  constexpr std::array kNames = {"integer", "real", "text", "ids", "boolean"};
  return kNames.at(static_cast<std::size_t>(type));
}

std::string_view symbol_of(Unit unit) {
  switch (unit) {
    case Unit::kDuration:
    case Unit::kTimeDifference:
    case Unit::kTimestamp: return "ns";
    case Unit::kBytes: return "bytes";
    case Unit::kFraction: return "fraction";
    case Unit::kCount: return "count";
    case Unit::kNone: break;
  }
  return {};
}

Table select_columns(Table table, const std::function<bool(const Column&)>& is_wanted) {
  std::vector<std::size_t> kept;
  const std::vector<Column> all = std::exchange(table.columns, {});
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!is_wanted(all[i])) continue;
    kept.push_back(i);
    table.columns.push_back(all[i]);
  }
  if (kept.size() == all.size()) return table;
  table.for_each_row = [rows = std::move(table.for_each_row), kept](const RowSink& sink) {
    std::vector<Cell> row;
    rows([&](std::span<const Cell> cells) {
      row.clear();
      for (const std::size_t i : kept) row.push_back(cells[i]);
      sink(row);
    });
  };
  return table;
}

bool fits(std::span<const Column> columns, std::span<const Cell> cells) {
  return std::ranges::equal(columns, cells, [](const Column& column, const Cell& cell) {
    if (std::holds_alternative<Null>(cell)) return true;
    switch (column.type) {
      case ColumnType::kReal: return std::holds_alternative<double>(cell);
      case ColumnType::kText: return std::holds_alternative<std::string_view>(cell);
      case ColumnType::kIdList: return std::holds_alternative<IdList>(cell);
      default: return std::holds_alternative<std::int64_t>(cell);
    }
  });
}

}  // namespace stepwatch

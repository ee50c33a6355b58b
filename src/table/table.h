#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/selection.h"

namespace stepwatch {

/// The cells of a boolean column are 0 and 1.
enum class ColumnType : std::uint8_t { kInteger, kReal, kText, kIdList, kBoolean };

struct Column {
  std::string name;
  ColumnType type = ColumnType::kInteger;
  /// Neighbours with the same group form one object in JSON, which is null if its first cell is.
  std::string group;

  std::string flat_name() const { return group.empty() ? name : group + "_" + name; }
};

using Null = std::monostate;
/// Ranks or steps: a list in JSON, and text such as `0-3,7` elsewhere.
using IdList = std::span<const std::int64_t>;
using Cell = std::variant<Null, std::int64_t, double, std::string_view, IdList>;
using RowSink = std::function<void(std::span<const Cell>)>;

/// A named, typed table whose rows are made as they are written, so none is stored twice.
struct Table {
  std::string name;
  std::vector<Column> columns;
  /// Calls the sink for each row. Text in a cell is valid only during that call.
  std::function<void(const RowSink&)> for_each_row;
  /// Such a table is an object in JSON, not a list.
  bool is_one_row = false;
  /// Known to have no rows.
  bool is_empty = false;
};

inline Table one_row_table(std::string name, std::vector<Column> columns,
                           std::function<void(const RowSink&)> give_row) {
  return {std::move(name), std::move(columns), std::move(give_row), true};
}

inline std::string to_text(IdList ids) { return format_ids({ids.begin(), ids.end()}, ids.size()); }

template <class T>
Cell cell(const std::optional<T>& value) {
  return value ? Cell(*value) : Cell();
}

inline Cell boolean_cell(std::optional<bool> value) {
  return value ? Cell(std::int64_t{*value ? 1 : 0}) : Cell();
}

/// For a REAL column that holds whole numbers.
inline Cell real_cell(std::optional<std::int64_t> value) {
  return value ? Cell(static_cast<double>(*value)) : Cell();
}

/// A table with a row for each of `items`, which must outlive it. `fill` appends a row's cells.
template <class Items, class Fill>
Table make_table(std::string name, std::vector<Column> columns, const Items& items, Fill fill) {
  return {std::move(name), std::move(columns),
          [&items, fill](const RowSink& sink) {
            std::vector<Cell> row;
            for (const auto& item : items) {
              row.clear();
              fill(item, row);
              sink(row);
            }
          },
          /*is_one_row=*/false, std::empty(items)};
}

/// A table of the `items` of each of `ranks`, with the rank as its first column.
template <class OfRank, class Item, class Fill>
Table per_rank_table(std::string name, std::vector<Column> columns,
                     const std::vector<OfRank>& ranks, std::vector<Item> OfRank::* items,
                     Fill fill) {
  columns.insert(columns.begin(), {"rank"});
  return {std::move(name), std::move(columns), [&ranks, items, fill](const RowSink& sink) {
            std::vector<Cell> row;
            for (const OfRank& rank : ranks) {
              for (const Item& item : rank.*items) {
                row.assign(1, rank.rank);
                fill(item, row);
                sink(row);
              }
            }
          }};
}

inline void append(std::vector<Cell>& row, std::initializer_list<Cell> cells) {
  row.insert(row.end(), cells);
}

}  // namespace stepwatch

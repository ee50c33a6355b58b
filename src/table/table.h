#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/selection.h"

/// Tables: the form in which every result reaches every writer.
///
/// An analysis keeps its result in structs of its own. A Table is a view of some of them: a list of
/// typed columns, and a function that makes the rows one at a time. So a writer needs to know no
/// analysis, and the large tables are never held twice. A table refers to what it is a view of,
/// which must outlive it.
///
/// Nobody lists cells by hand. Each column is declared once, with its name, unit, merge rule and a
/// line of documentation (columns.h), and its type is that of its value. The table (make_table.h),
/// the merging and the checks (merge.h), and the reference in docs/tables.md all follow from that.
namespace stepwatch {

/// The cells of a boolean column are 0 and 1.
enum class ColumnType : std::uint8_t { kInteger, kReal, kText, kIdList, kBoolean };

enum class Unit : std::uint8_t {
  kNone,
  /// Nanoseconds that something took, and so never negative.
  kDuration,
  /// Nanoseconds between two durations, or two clocks.
  kTimeDifference,
  /// Nanoseconds by a host's clock.
  kTimestamp,
  kBytes,
  kCount,
  /// 1 is the whole.
  kFraction,
};

struct Column {
  std::string name;
  ColumnType type = ColumnType::kInteger;
  /// Neighbours with the same group form one object in JSON, which is null if its first cell is.
  std::string group;
  Unit unit = Unit::kNone;
  std::string_view doc;
  std::string_view group_doc;

  std::string flat_name() const { return group.empty() ? name : group + "_" + name; }
};

std::string_view name_of(ColumnType type);
/// Empty for kNone.
std::string_view symbol_of(Unit unit);

using Null = std::monostate;
/// Ranks or steps: a list in JSON, and text such as `0-3,7` elsewhere.
using IdList = std::span<const std::int64_t>;
using Cell = std::variant<Null, std::int64_t, double, std::string_view, IdList>;
using RowSink = std::function<void(std::span<const Cell>)>;

inline std::string to_text(IdList ids) { return format_ids({ids.begin(), ids.end()}, ids.size()); }

struct Table {
  std::string name;
  /// What a row is.
  std::string_view doc;
  std::vector<Column> columns;
  /// Calls the sink for each row. Text in a cell is valid only during that call.
  std::function<void(const RowSink&)> for_each_row;
  /// Such a table is an object in JSON and not a list, or null without a row.
  bool is_one_row = false;
  /// Known to have no rows.
  bool is_empty = false;
  /// JSON leaves out a table that is many times the size of the others.
  bool is_in_json = true;
  /// In JSON, each row of that table has a list of those of this one that have its first cell.
  std::string_view parent;
};

/// The same table with only the columns that are wanted.
Table select_columns(Table table, const std::function<bool(const Column&)>& is_wanted);

/// Whether there is a cell for each column, and each is null or of its column's type.
bool fits(std::span<const Column> columns, std::span<const Cell> cells);

}  // namespace stepwatch

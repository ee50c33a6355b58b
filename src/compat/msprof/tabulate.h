#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "table/make_table.h"
#include "table/statistics.h"

/// What the recipes' tables have in common. Their names, types and units are msprof-analyze's, and
/// so is their documentation.
namespace stepwatch::msprof {

constexpr auto their_column(std::string_view name, auto get) {
  return column(name, get, std::string_view());
}

/// For a REAL column that holds whole numbers.
constexpr auto as_real(auto get) {
  return [get](const auto& row) { return std::optional<double>(std::invoke(get, row)); };
}

/// The nine columns with which msprof-analyze describes a sample.
constexpr auto statistics_columns(auto get) {
  return columns_of(
      get, their_column("Count", &Statistics::count), their_column("MeanNs", &Statistics::mean),
      their_column("StdNs", &Statistics::deviation), their_column("MinNs", &Statistics::min),
      their_column("Q1Ns", &Statistics::q1), their_column("MedianNs", &Statistics::median),
      their_column("Q3Ns", &Statistics::q3), their_column("MaxNs", &Statistics::max),
      their_column("SumNs", &Statistics::sum));
}

/// Makes `table` keep alive what its rows are made from.
inline Table keeping(std::shared_ptr<const void> storage, Table table) {
  table.for_each_row = [storage = std::move(storage),
                        rows = std::move(table.for_each_row)](const RowSink& sink) { rows(sink); };
  return table;
}

/// As make_table, but the table owns its rows.
template <class Row>
Table own_table(std::string name, std::vector<Row> rows, auto... declarations) {
  const auto owned = std::make_shared<const std::vector<Row>>(std::move(rows));
  return keeping(owned, make_table(std::move(name), {}, *owned, declarations...));
}

}  // namespace stepwatch::msprof

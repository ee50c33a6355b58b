#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "table/statistics.h"
#include "table/table.h"

/// What the recipes' tables have in common.
namespace stepwatch::msprof {

using Row = std::vector<Cell>;

inline std::vector<Column> text_columns(std::initializer_list<const char*> names) {
  std::vector<Column> columns;
  for (const char* name : names) columns.push_back({name, ColumnType::kText});
  return columns;
}

/// Puts the nine columns with which msprof-analyze describes a sample between others.
inline std::vector<Column> with_statistics(std::vector<Column> before,
                                           const std::vector<Column>& after = {}) {
  before.push_back({"Count"});
  for (const char* name :
       {"MeanNs", "StdNs", "MinNs", "Q1Ns", "MedianNs", "Q3Ns", "MaxNs", "SumNs"}) {
    before.push_back({name, ColumnType::kReal});
  }
  before.insert(before.end(), after.begin(), after.end());
  return before;
}

inline void append_statistics(Row& row, const Statistics& sample) {
  row.emplace_back(sample.count);
  for (const auto& time : {sample.mean, sample.deviation, sample.min, sample.q1, sample.median,
                           sample.q3, sample.max, std::optional(sample.sum)}) {
    row.push_back(cell(time));
  }
}

/// Makes `table` keep alive what its rows are made from.
inline Table keeping(std::shared_ptr<const void> storage, Table table) {
  table.for_each_row = [storage = std::move(storage),
                        rows = std::move(table.for_each_row)](const RowSink& sink) { rows(sink); };
  return table;
}

/// As make_table, but the table owns its items.
template <class Item, class Fill>
Table own_table(std::string name, std::vector<Column> columns, std::vector<Item> items, Fill fill) {
  const auto owned = std::make_shared<const std::vector<Item>>(std::move(items));
  return keeping(owned, make_table(std::move(name), std::move(columns), *owned, fill));
}

}  // namespace stepwatch::msprof

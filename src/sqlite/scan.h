#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "sqlite/database.h"

namespace stepwatch::sqlite {

using Row = Statement;

/// Selects `columns` by name, since their order varies. One that ends in `?` is NULL where the
/// file lacks it; any other missing column is an Error. Empty if there is no such table.
std::optional<Row> select(const Database& database, std::string_view table,
                          std::initializer_list<std::string_view> columns,
                          std::string_view condition = {});

/// Calls `visit` for each row that `select` gives.
template <class Visit>
void scan(const Database& database, std::string_view table,
          std::initializer_list<std::string_view> columns, Visit visit,
          std::string_view condition = {}) {
  if (auto row = select(database, table, columns, condition)) {
    while (row->next()) visit(*row);
  }
}

}  // namespace stepwatch::sqlite

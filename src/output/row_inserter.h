#pragma once

#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sqlite/database.h"
#include "table/table.h"

namespace stepwatch {

/// SQLite's cost per statement is several times its cost per row, so rows go in together.
class RowInserter {
 public:
  RowInserter(const sqlite::Database& database, std::string_view table, std::size_t width);

  void add(std::span<const Cell> row);
  void finish();

 private:
  using Value = std::variant<Null, std::int64_t, double, std::string_view>;

  Value keep(std::string_view text) { return texts_.emplace_back(text); }
  Value keep(IdList ids) { return texts_.emplace_back(to_text(ids)); }
  static Value keep(auto number_or_null) { return number_or_null; }

  sqlite::Statement prepare(std::size_t rows) const;
  void insert(sqlite::Statement& statement);

  const sqlite::Database* database_;
  std::string table_;
  std::size_t width_;
  std::size_t batch_rows_;
  sqlite::Statement full_batch_;
  std::vector<Value> cells_;
  std::deque<std::string> texts_;
};

}  // namespace stepwatch

#include "output/row_inserter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace stepwatch {
namespace {

constexpr std::size_t kMostParameters = 999;  // The limit before SQLite 3.32.

}  // namespace

RowInserter::RowInserter(const sqlite::Database& database, std::string_view table,
                         std::size_t width)
    : database_(&database),
      table_(sqlite::quoted(table)),
      width_(width),
      batch_rows_(kMostParameters / width),
      full_batch_(prepare(batch_rows_)) {}

void RowInserter::add(std::span<const Cell> row) {
  for (const Cell& cell : row) {
    cells_.push_back(std::visit([this](auto value) { return this->keep(value); }, cell));
  }
  if (cells_.size() == batch_rows_ * width_) insert(full_batch_);
}

void RowInserter::finish() {
  if (cells_.empty()) return;
  sqlite::Statement last_batch = prepare(cells_.size() / width_);
  insert(last_batch);
}

sqlite::Statement RowInserter::prepare(std::size_t rows) const {
  const std::string row = fmt::format("({})", fmt::join(std::vector(width_, '?'), ","));
  // OR FAIL spares SQLite a journal for each statement; the transaction undoes a failure anyway.
  return database_->prepare(fmt::format("INSERT OR FAIL INTO {} VALUES {}", table_,
                                        fmt::join(std::vector(rows, row), ",")));
}

void RowInserter::insert(sqlite::Statement& statement) {
  int parameter = 0;
  for (const Value& cell : cells_) {
    std::visit([&](auto value) { statement.bind(parameter++, value); }, cell);
  }
  statement.next();
  cells_.clear();
  texts_.clear();
}

}  // namespace stepwatch

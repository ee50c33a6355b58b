#include "output/sqlite.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <deque>
#include <string>
#include <system_error>

#include "sqlite/database.h"

namespace stepwatch {
namespace {

/// SQLite's cost per statement is several times its cost per row, so rows go in together.
class BatchInserter {
 public:
  BatchInserter(const sqlite::Database& database, const Table& table)
      : database_(&database),
        table_(&table),
        batch_rows_(kMostParameters / table.columns.size()),
        full_batch_(prepare(batch_rows_)) {}

  void add(std::span<const Cell> row) {
    for (const Cell& cell : row) {
      cells_.push_back(std::visit([this](auto value) { return this->keep(value); }, cell));
    }
    if (cells_.size() == batch_rows_ * row.size()) insert(full_batch_);
  }

  void finish() {
    if (cells_.empty()) return;
    sqlite::Statement last_batch = prepare(cells_.size() / table_->columns.size());
    insert(last_batch);
  }

 private:
  static constexpr std::size_t kMostParameters = 999;  // The limit before SQLite 3.32.

  using Value = std::variant<Null, std::int64_t, double, std::string_view>;

  Value keep(std::string_view text) { return texts_.emplace_back(text); }
  Value keep(IdList ids) { return texts_.emplace_back(to_text(ids)); }
  static Value keep(auto number_or_null) { return number_or_null; }

  sqlite::Statement prepare(std::size_t rows) const {
    const std::string row =
        fmt::format("({})", fmt::join(std::vector(table_->columns.size(), '?'), ","));
    // OR FAIL spares SQLite a journal for each statement; the transaction undoes a failure anyway.
    return database_->prepare(fmt::format("INSERT OR FAIL INTO {} VALUES {}",
                                          sqlite::quoted(table_->name),
                                          fmt::join(std::vector(rows, row), ",")));
  }

  void insert(sqlite::Statement& statement) {
    int parameter = 0;
    for (const Value& cell : cells_) {
      std::visit([&](auto value) { statement.bind(parameter++, value); }, cell);
    }
    statement.next();
    cells_.clear();
    texts_.clear();
  }

  const sqlite::Database* database_;
  const Table* table_;
  std::size_t batch_rows_;
  sqlite::Statement full_batch_;
  std::vector<Value> cells_;
  std::deque<std::string> texts_;
};

void create_table(const sqlite::Database& database, const Table& table) {
  constexpr std::array kTypeNames = {"INTEGER", "REAL", "TEXT", "TEXT"};
  std::vector<std::string> columns;
  for (const Column& column : table.columns) {
    columns.push_back(fmt::format("{} {}", sqlite::quoted(column.flat_name()),
                                  kTypeNames.at(static_cast<std::size_t>(column.type))));
  }
  database.execute(
      fmt::format("CREATE TABLE {} ({})", sqlite::quoted(table.name), fmt::join(columns, ", ")));
}

void replace_tables(const sqlite::Database& database, std::span<const Table> tables,
                    bool keep_empty) {
  database.execute("BEGIN IMMEDIATE");
  for (const Table& table : tables) {
    database.execute("DROP TABLE IF EXISTS " + sqlite::quoted(table.name));
    if (table.is_empty && !keep_empty) continue;
    create_table(database, table);
    BatchInserter inserter(database, table);
    table.for_each_row([&](std::span<const Cell> row) { inserter.add(row); });
    inserter.finish();
  }
  database.execute("COMMIT");
}

void write_new_file(std::span<const Table> tables, const Path& path, bool keep_empty) {
  PendingFile pending(path);
  {
    const auto database = sqlite::Database::open_output(pending.temporary(), path);
    database.execute("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF");
    replace_tables(database, tables, keep_empty);
  }
  // The log of the file being replaced would be applied to the new one.
  for (const char* suffix : {"-wal", "-shm", "-journal"}) {
    std::error_code ignored;
    std::filesystem::remove(Path(path) += suffix, ignored);
  }
  pending.commit();
}

}  // namespace

void write_sqlite(std::span<const Table> tables, const Path& path) {
  write_new_file(tables, path, /*keep_empty=*/true);
}

void update_sqlite(std::span<const Table> tables, const Path& path) {
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored)) {
    replace_tables(sqlite::Database::open_output(path, path), tables, /*keep_empty=*/false);
  } else if (!std::ranges::all_of(tables, &Table::is_empty)) {
    write_new_file(tables, path, /*keep_empty=*/false);
  }
}

}  // namespace stepwatch

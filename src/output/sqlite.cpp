#include "output/sqlite.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string>
#include <system_error>

#include <cassert>
#include "base/pending_output.h"
#include "output/row_inserter.h"
#include "sqlite/database.h"

namespace stepwatch {
namespace {

void create_table(const sqlite::Database& database, const Table& table) {
  constexpr std::array kTypeNames = {"INTEGER", "REAL", "TEXT", "TEXT", "INTEGER"};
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
    RowInserter inserter(database, table.name, table.columns.size());
    table.for_each_row([&](std::span<const Cell> row) {
      assert(fits(table.columns, row));
      inserter.add(row);
    });
    inserter.finish();
  }
  database.execute("COMMIT");
}

/// A file that is not `is_ours` is one that msprof-analyze also writes to.
void write_new_file(std::span<const Table> tables, const Path& path, bool is_ours) {
  PendingOutput pending(path);
  {
    const auto database = sqlite::Database::open_output(pending.temporary(), path);
    database.execute("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF");
    if (is_ours) database.mark_as_result();
    replace_tables(database, tables, /*keep_empty=*/is_ours);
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
  write_new_file(tables, path, /*is_ours=*/true);
}

std::set<std::string> list_sqlite_tables(const Path& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return {};
  return sqlite::Database::open_output(path, path).tables();
}

void update_sqlite(std::span<const Table> tables, const Path& path) {
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored)) {
    replace_tables(sqlite::Database::open_output(path, path), tables, /*keep_empty=*/false);
  } else if (!std::ranges::all_of(tables, &Table::is_empty)) {
    write_new_file(tables, path, /*is_ours=*/false);
  }
}

}  // namespace stepwatch

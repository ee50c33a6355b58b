#pragma once

#include <set>
#include <span>
#include <string>

#include "base/file.h"
#include "table/table.h"

namespace stepwatch {

/// Replaces the file with a database of these tables.
void write_sqlite(std::span<const Table> tables, const Path& path);

/// Replaces these tables in one transaction, and keeps whatever else the database holds. An empty
/// table is removed, as msprof-analyze writes none.
void update_sqlite(std::span<const Table> tables, const Path& path);

/// The names of the tables in such a file, in lower case. None if it does not exist.
std::set<std::string> list_sqlite_tables(const Path& path);

}  // namespace stepwatch

#include "export/ascend_db/tables.h"

#include <fmt/format.h>

#include <algorithm>

namespace stepwatch::ascend_db {

Tables::Tables(const Path& path, const Path& name)
    : database_(sqlite::Database::open_output(path, name)) {
  database_.execute("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; BEGIN");
}

RowInserter& Tables::create(const Layout& layout) {
  if (const auto known = inserters_.find(&layout); known != inserters_.end()) return known->second;
  database_.execute(fmt::format("CREATE TABLE IF NOT EXISTS {} ({})", layout.name, layout.columns));
  const std::size_t width = std::ranges::count(layout.columns, ',') + 1;
  return inserters_.try_emplace(&layout, database_, layout.name, width).first->second;
}

void Tables::commit() {
  // In the order of names, not of addresses, so that the file is the same each time.
  std::map<std::string_view, RowInserter*> by_name;
  for (auto& [layout, inserter] : inserters_) by_name[layout->name] = &inserter;
  for (const auto& [name, inserter] : by_name) inserter->finish();
  database_.execute("COMMIT");
}

}  // namespace stepwatch::ascend_db

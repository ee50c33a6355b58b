#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/file.h"

/// SQLite has fuzzers of its own, so these are sound databases with odd tables and values in them.
namespace stepwatch {

struct TableLayout {
  std::string_view table;
  std::vector<std::string_view> columns;
};

/// `start` is SQL that makes the last of the tables. `bytes` chooses all other rows.
Path write_database(std::string_view name, std::span<const TableLayout> layouts,
                    std::string_view start, std::string_view bytes);

}  // namespace stepwatch

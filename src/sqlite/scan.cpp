#include "sqlite/scan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace stepwatch::sqlite {

std::optional<Row> select(const Database& database, std::string_view table,
                          std::initializer_list<std::string_view> columns,
                          std::string_view condition) {
  const std::vector<std::string> present = database.columns_of(table);
  if (present.empty()) return std::nullopt;
  std::vector<std::string> terms;
  for (std::string_view column : columns) {
    const bool is_optional = column.ends_with('?');
    if (is_optional) column.remove_suffix(1);
    const bool exists = std::ranges::count(present, ascii_lowercase(column)) > 0;
    if (!exists && !is_optional) {
      throw Error(database.name(), fmt::format("table {} has no column {}", table, column));
    }
    terms.push_back(fmt::format("{} AS {}", exists ? quoted(column) : "NULL", quoted(column)));
  }
  // NOT INDEXED keeps rows in the order written, whatever indices a viewer has added.
  return database.prepare(fmt::format("SELECT {} FROM {} NOT INDEXED{}{}", fmt::join(terms, ","),
                                      table, condition.empty() ? "" : " WHERE ", condition));
}

}  // namespace stepwatch::sqlite

#include "import/ascend_db/profile_database.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "format/ascend_schema.h"

namespace stepwatch::ascend_db {

std::optional<Row> select(const sqlite::Database& database, std::string_view table,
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
    terms.push_back(fmt::format("{} AS {}", exists ? column : "NULL", column));
  }
  // NOT INDEXED keeps rows in the order written, whatever indices a viewer has added.
  return database.prepare(fmt::format("SELECT {} FROM {} NOT INDEXED{}{}", fmt::join(terms, ","),
                                      table, condition.empty() ? "" : " WHERE ", condition));
}

Cells::Cells(const sqlite::Database& database, ProfileBuilder& builder, Warnings& warnings)
    : builder_(&builder), warnings_(&warnings) {
  StringPool& names = builder.profile().names;
  scan(database, "STRING_IDS", {"id", "value"}, [&](const Row& row) {
    const auto id = row.integer(0);
    const auto value = row.text(1);
    if (!id || !value) return;
    if (is_valid_utf8(*value)) {
      strings_.add(*id, names.intern(*value));
    } else {
      strings_.add(*id, names.intern(to_valid_utf8(*value)));
      warnings.add(Problem::kRepairedEvent, fmt::format("string {} is not UTF-8", *id));
    }
  });
  strings_.seal();
}

std::optional<NameId> Cells::string(const Row& row, int column) const {
  const auto id = row.integer(column);
  const NameId* found = id ? strings_.find(*id) : nullptr;
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

NameId Cells::name(const Row& row, int column) {
  if (const auto known = string(row, column)) return *known;
  warnings_->add(Problem::kUnknownName);
  return builder_->profile().names.intern(kUnnamed);
}

ThreadIndex Cells::thread(const Row& row, int column) {
  const auto id = row.integer(column);
  const auto [entry, is_new] = threads_.try_emplace(id);
  if (is_new) {
    entry->second = builder_->add_thread(
        id ? Thread{ascend::process_of(*id), ascend::thread_of(*id)} : Thread{});
  }
  return entry->second;
}

std::optional<Interval> Cells::interval(const Row& row, std::string_view table) {
  const auto start = time(row, 0);
  const auto end = time(row, 1);
  if (start && end && *start <= *end) return Interval{*start, *end};
  warnings_->add(Problem::kInvalidEvent, table);
  return std::nullopt;
}

std::optional<Nanos> Cells::time(const Row& row, int column) {
  const auto value = row.integer(column);
  return value && is_valid_time(*value) ? value : std::nullopt;
}

std::optional<std::int64_t> Cells::connection(const Row& row, int column) {
  const auto id = row.integer(column);
  return id == ascend::kUnset || id == ascend::kNoMstxConnection || id == -1 ? std::nullopt : id;
}

}  // namespace stepwatch::ascend_db

#include "import/ascend_db/profile_database.h"

#include <fmt/format.h>

#include <string>

#include "base/text.h"
#include "format/ascend_schema.h"

namespace stepwatch::ascend_db {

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

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "base/sorted_index.h"
#include "base/text.h"
#include "base/warnings.h"
#include "import/profile_builder.h"
#include "sqlite/scan.h"

namespace stepwatch::ascend_db {

using sqlite::Row;

/// Turns the cells of one database into the terms of the model: names, threads and times.
class Cells {
 public:
  /// Reads the file's strings.
  Cells(const sqlite::Database& database, ProfileBuilder& builder, Warnings& warnings);

  /// The string that a column refers to, if it does.
  std::optional<NameId> string(const Row& row, int column) const;
  /// The same, but a missing string is counted and replaced.
  NameId name(const Row& row, int column);
  std::string_view text(NameId id) const { return builder_->profile().names[id]; }

  NameId intern(std::string_view text) {
    return builder_->profile().names.intern(to_valid_utf8(text));
  }

  ThreadIndex thread(const Row& row, int column);

  /// Columns 0 and 1 as start and end. A row without a usable pair is counted.
  std::optional<Interval> interval(const Row& row, std::string_view table);

  static std::optional<Nanos> time(const Row& row, int column);
  /// A connection id that can link rows, which the values that mean "none" must not.
  static std::optional<std::int64_t> connection(const Row& row, int column);

 private:
  ProfileBuilder* builder_;
  Warnings* warnings_;
  SortedIndex<std::int64_t, NameId> strings_;
  std::unordered_map<std::optional<std::int64_t>, ThreadIndex> threads_;
};

}  // namespace stepwatch::ascend_db

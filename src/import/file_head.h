#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/file.h"

namespace stepwatch {

/// As much of a file as tells its format.
class FileHead {
 public:
  /// Throws Error if the file cannot be opened.
  explicit FileHead(const InputPath& file);

  const Path& path() const { return path_; }
  /// The first few hundred bytes.
  std::string_view start() const { return start_; }

  /// Whether it begins as an SQLite database. Many formats do, so their tables tell them apart.
  bool is_database() const;
  bool has_table(std::string_view name) const;
  /// The message of the Error that kept a database's tables from being listed.
  const std::optional<std::string>& damage() const { return damage_; }

 private:
  Path path_;
  std::string start_;
  /// In lower case.
  std::set<std::string> tables_;
  std::optional<std::string> damage_;
};

}  // namespace stepwatch

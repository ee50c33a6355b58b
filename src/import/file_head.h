#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "import/stream/compression.h"

namespace stepwatch {

/// As much of a file as tells its format.
class FileHead {
 public:
  /// Throws Error if the file cannot be opened.
  explicit FileHead(const InputPath& file);

  const Path& path() const { return file_.name; }
  /// The first few hundred bytes, after decompression.
  std::string_view start() const { return start_.bytes; }
  bool is_compressed() const { return start_.is_compressed; }

  /// Whether it begins as an SQLite database. Many formats do, so their tables tell them apart.
  bool is_database() const;
  bool has_table(std::string_view name) const;
  bool has_table_like(std::string_view prefix) const;
  /// Whether it is a database whose tables cannot be listed.
  bool is_damaged() const { return is_database() && tables() == nullptr; }

 private:
  /// In lower case; null if there are none to be had. A packed database is unpacked for this.
  const std::set<std::string>* tables() const;

  InputPath file_;
  FileStart start_;
  mutable bool has_looked_ = false;
  mutable std::optional<std::set<std::string>> tables_;
};

}  // namespace stepwatch

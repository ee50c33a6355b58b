#pragma once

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
  /// Whether it is a database whose tables cannot be listed.
  bool is_damaged() const { return is_damaged_; }

 private:
  Path path_;
  std::string start_;
  /// In lower case.
  std::set<std::string> tables_;
  bool is_damaged_ = false;
};

}  // namespace stepwatch

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <set>
#include "base/file.h"

struct sqlite3;
struct sqlite3_stmt;

namespace stepwatch::sqlite {

class Database;

/// A prepared statement. Parameters and columns both count from 0. Failures throw Error.
class Statement {
 public:
  /// Moves to the next row; false after the last, when the statement is ready to run again.
  bool next();

  /// The column as an integer, however it is stored (integer, decimal text, real); else empty.
  std::optional<std::int64_t> integer(int column) const;
  std::optional<double> real(int column) const;
  /// Valid until `next`.
  std::optional<std::string_view> text(int column) const;

  void bind(int parameter, std::monostate null);
  void bind(int parameter, std::int64_t value);
  void bind(int parameter, double value);
  /// The text is not copied, and must last until the statement has run.
  void bind(int parameter, std::string_view value);

 private:
  friend class Database;
  Statement(const Database& database, sqlite3_stmt* statement);

  const Database* database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

/// A connection for one thread. Failures throw Error, naming the file.
class Database {
 public:
  /// Opens a finished file for reading. Sees rows that are still in its `-wal` file, and creates,
  /// changes and locks nothing, so the folder may be read-only.
  static Database open_input(const InputPath& file);
  /// Opens an existing, possibly empty, file for writing. Errors call it `name`.
  static Database open_output(const Path& path, const Path& name);

  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database() = default;

  Statement prepare(std::string_view sql) const;
  void execute(std::string_view sql) const;

  /// The ordinary tables, in lower case. Views and virtual tables do not count, since reading them
  /// runs whatever the file's author wrote.
  std::set<std::string> tables() const;
  /// The columns of an ordinary table, in lower case; none if there is no such table.
  std::vector<std::string> columns_of(std::string_view table) const;

  /// A mark in the file's header, by which a result is known for one that may be replaced.
  void mark_as_result() const;
  bool is_marked_as_result() const;

  const Path& name() const { return name_; }

 private:
  friend class Statement;
  enum class Access : std::uint8_t { kImmutable, kWithLog, kWrite };

  Database(const Path& path, const InputPath& file, Access access);
  void check(int status) const;
  void check_length(const Path& path) const;

  Path name_;
  /// Keeps an unpacked file there.
  std::shared_ptr<const Path> copy_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

/// Whether a file that begins with these bytes is an SQLite database.
bool has_signature(std::string_view start);

/// A table or column name, quoted for use in SQL.
std::string quoted(std::string_view identifier);

}  // namespace stepwatch::sqlite

#include "sqlite/database.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <cmath>
#include <system_error>

#include "base/error.h"
#include "base/interruption.h"
#include "base/numbers.h"
#include "base/text.h"

namespace stepwatch::sqlite {
namespace {

namespace fs = std::filesystem;

/// "stpw".
constexpr std::int64_t kApplicationId = 0x7374'7077;

std::string to_uri(const Path& path, std::string_view parameters) {
  std::string uri = "file://";
  for (const char c : fs::absolute(path).string()) {
    uri += contains("%?#", {&c, 1}) ? fmt::format("%{:02X}", c) : std::string(1, c);
  }
  return uri.append("?").append(parameters);
}

/// The first bytes of a database's log or journal; empty if it has none.
std::string companion_start(const Path& path, std::string_view suffix) {
  // SQLite keeps its companions beside the file itself, not beside a link to it.
  std::error_code error;
  const Path companion = fs::canonical(path, error).concat(suffix);
  return fs::is_regular_file(companion, error) ? read_start(companion, 8) : "";
}

}  // namespace

Statement::Statement(const Database& database, sqlite3_stmt* statement)
    : database_(&database), statement_(statement, sqlite3_finalize) {}

bool Statement::next() {
  check_interruption();
  if (sqlite3_step(statement_.get()) == SQLITE_ROW) return true;
  database_->check(sqlite3_reset(statement_.get()));
  return false;
}

// Going through sqlite3_value halves the calls per cell. It is safe on an unshared connection.
std::optional<std::int64_t> Statement::integer(int column) const {
  sqlite3_value* value = sqlite3_column_value(statement_.get(), column);
  switch (sqlite3_value_type(value)) {
    case SQLITE_INTEGER: return sqlite3_value_int64(value);
    case SQLITE_TEXT: return parse_integer(text(column).value_or(""));
    case SQLITE_FLOAT: {
      const double real = sqlite3_value_double(value);
      return std::abs(real) < 0x1p63 ? std::optional(std::llround(real)) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

std::optional<double> Statement::real(int column) const {
  sqlite3_value* value = sqlite3_column_value(statement_.get(), column);
  const int type = sqlite3_value_numeric_type(value);
  if (type != SQLITE_INTEGER && type != SQLITE_FLOAT) return std::nullopt;
  return sqlite3_value_double(value);
}

std::optional<std::string_view> Statement::text(int column) const {
  const auto* bytes = reinterpret_cast<const char*>(sqlite3_column_text(statement_.get(), column));
  if (bytes == nullptr) return std::nullopt;
  return std::string_view(bytes, sqlite3_column_bytes(statement_.get(), column));
}

void Statement::bind(int parameter, std::monostate /*null*/) {
  database_->check(sqlite3_bind_null(statement_.get(), parameter + 1));
}

void Statement::bind(int parameter, std::int64_t value) {
  database_->check(sqlite3_bind_int64(statement_.get(), parameter + 1, value));
}

void Statement::bind(int parameter, double value) {
  database_->check(sqlite3_bind_double(statement_.get(), parameter + 1, value));
}

void Statement::bind(int parameter, std::string_view value) {
  const char* bytes = value.empty() ? "" : value.data();  // A null pointer would bind NULL.
  database_->check(sqlite3_bind_text64(statement_.get(), parameter + 1, bytes, value.size(),
                                       SQLITE_STATIC, SQLITE_UTF8));
}

Database Database::open_input(const InputPath& file) {
  const Path path = file.location();
  // A journal that is kept between transactions begins with zeros.
  if (companion_start(path, "-journal").find_first_not_of('\0') != std::string::npos) {
    throw Error(file.name, "a write to it was left unfinished (it has a -journal file)");
  }
  return {path, file,
          companion_start(path, "-wal").empty() ? Access::kImmutable : Access::kWithLog};
}

Database Database::open_output(const Path& path, const Path& name) {
  return {path, name, Access::kWrite};
}

Database::Database(const Path& path, const InputPath& file, Access access)
    : name_(file.name), copy_(file.copy), connection_(nullptr, sqlite3_close) {
  // Memory statistics take a global lock in every allocation, which serialises the readers.
  [[maybe_unused]] static const int configured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);

  // immutable=1 alone would ignore the log. Without locks, SQLite indexes the log in memory and
  // needs no -shm file, provided that the locking mode is exclusive.
  std::string_view parameters = "mode=rw";
  if (access == Access::kImmutable) parameters = "mode=ro&immutable=1";
  if (access == Access::kWithLog) parameters = "mode=ro&vfs=unix-none";
  sqlite3* connection = nullptr;
  const int status =
      sqlite3_open_v2(to_uri(path, parameters).c_str(), &connection,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  check(status);
  check(sqlite3_db_config(connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr));
  if (access == Access::kWrite) {
    check(sqlite3_busy_timeout(connection, 10'000));
    return;
  }
  if (access == Access::kWithLog) {
    // Closing would otherwise try to fold the log into the file, and delete it.
    check(sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr));
    execute("PRAGMA locking_mode=EXCLUSIVE");
  } else {
    check_length(path);
  }
  execute("PRAGMA cache_size=64");  // Tables are scanned once, so reusing few pages is fastest.
}

void Database::check(int status) const {
  if (status == SQLITE_OK) return;
  if (status == SQLITE_NOMEM) throw std::bad_alloc();
  throw Error(name_, connection_ ? sqlite3_errmsg(connection_.get()) : sqlite3_errstr(status));
}

// SQLite reads the missing part of a last page as zeros, without complaint.
void Database::check_length(const Path& path) const {
  Statement page_size = prepare("PRAGMA page_size");
  if (page_size.next() && fs::file_size(path) % page_size.integer(0).value_or(1) != 0) {
    throw Error(name_, "the database is cut short");
  }
}

Statement Database::prepare(std::string_view sql) const {
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v2(connection_.get(), sql.data(), static_cast<int>(sql.size()), &statement,
                           nullptr));
  return {*this, statement};
}

void Database::execute(std::string_view sql) const {
  check(sqlite3_exec(connection_.get(), std::string(sql).c_str(), nullptr, nullptr, nullptr));
}

void Database::mark_as_result() const {
  execute(fmt::format("PRAGMA application_id={}", kApplicationId));
}

bool Database::is_marked_as_result() const {
  Statement query = prepare("PRAGMA application_id");
  return query.next() && query.integer(0) == kApplicationId;
}

std::set<std::string> Database::tables() const {
  Statement query = prepare("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0");
  std::set<std::string> names;
  while (query.next()) names.insert(ascii_lowercase(query.text(0).value_or("")));
  return names;
}

std::vector<std::string> Database::columns_of(std::string_view table) const {
  Statement query = prepare(
      "SELECT c.name FROM sqlite_master t, pragma_table_info(t.name) c "
      "WHERE t.type = 'table' AND t.rootpage > 0 AND t.name = ? COLLATE NOCASE");
  query.bind(0, table);
  std::vector<std::string> columns;
  while (query.next()) columns.push_back(ascii_lowercase(query.text(0).value_or("")));
  return columns;
}

bool has_signature(std::string_view start) { return start.starts_with("SQLite format 3"); }

std::string quoted(std::string_view identifier) {
  std::string text = "\"";
  for (const char c : identifier) text.append(c == '"' ? 2 : 1, c);
  return text + '"';
}

}  // namespace stepwatch::sqlite

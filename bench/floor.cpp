// The least that any reader of a profile must do, for stepwatch to be measured against.
//   floor inflate FILE.gz...   inflates with zlib, and discards the text
//   floor scan FILE.db...      reads the columns that mstx_sum needs with libsqlite3

#include <sqlite3.h>
#include <zlib.h>

#include <array>
#include <cstdint>
#include <iostream>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace {

std::optional<std::int64_t> inflate_file(const char* path) {
  gzFile file = gzopen(path, "rb");
  if (file == nullptr) return std::nullopt;
  gzbuffer(file, 1U << 16);
  std::vector<char> buffer(1U << 18);
  std::int64_t bytes = 0;
  int length = 0;
  while ((length = gzread(file, buffer.data(), static_cast<unsigned>(buffer.size()))) > 0) {
    bytes += length;
  }
  return gzclose(file) == Z_OK && length == 0 ? std::optional(bytes) : std::nullopt;
}

std::optional<std::int64_t> scan_database(const char* path) {
  constexpr std::array kQueries = {
      "SELECT id, value FROM STRING_IDS",
      "SELECT id, startNs, endNs FROM STEP_TIME",
      "SELECT startNs, endNs, eventType, message, globalTid, connectionId FROM MSTX_EVENTS",
      "SELECT startNs, endNs, connectionId FROM TASK",
      "SELECT id, connectionId FROM CONNECTION_IDS",
      "SELECT startNs, connectionId FROM PYTORCH_API",
  };
  sqlite3* database = nullptr;
  const std::string uri = std::string("file:") + path + "?immutable=1";
  const int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
  bool is_sound = sqlite3_open_v2(uri.c_str(), &database, flags, nullptr) == SQLITE_OK;
  std::int64_t cells = 0;
  for (const char* sql : kQueries) {
    sqlite3_stmt* query = nullptr;
    is_sound = is_sound && sqlite3_prepare_v2(database, sql, -1, &query, nullptr) == SQLITE_OK;
    const int columns = sqlite3_column_count(query);
    while (is_sound && sqlite3_step(query) == SQLITE_ROW) {
      for (int i = 0; i < columns; ++i) cells += sqlite3_column_int64(query, i) != 0 ? 1 : 0;
    }
    is_sound = sqlite3_finalize(query) == SQLITE_OK && is_sound;
  }
  sqlite3_close(database);
  return is_sound ? std::optional(cells) : std::nullopt;
}

}  // namespace

int main(int argc, char** argv) {
  const std::span<char*> arguments(argv, argc);
  if (arguments.size() < 3) return 2;
  const auto read = std::string_view(arguments[1]) == "inflate" ? inflate_file : scan_database;
  for (const char* path : arguments.subspan(2)) {
    const auto amount = read(path);
    if (!amount) {
      std::cerr << "cannot read " << path << '\n';
      return 1;
    }
    std::cout << *amount << '\n';
  }
}

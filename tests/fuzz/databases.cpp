#include "databases.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cstdint>
#include <string>

#include "commands.h"
#include "sqlite/database.h"

namespace stepwatch {
namespace {

/// Small numbers are the most, so that rows refer to each other.
std::string value_for(std::uint8_t byte) {
  constexpr auto kOdd = std::to_array<std::string_view>(
      {"NULL",
       "-1",
       "50001",
       "50004",
       "4294967295",
       "4000000000",
       "4000000001",
       "4611686018427387903",
       "-4611686018427387903",
       "4611686018427387904",
       "9223372036854775807",
       "-9223372036854775808",
       "1.5",
       "1e300",
       "9e999",
       "'7'",
       "' 7x'",
       "''",
       "x'ff00'",
       "CAST(x'c328' AS TEXT)",
       "'parallel_group_info'",
       R"('{"a": {"global_ranks": [0, 1]}, "": 3}')",
       "'[[1]]'",
       R"('{"NCCL communicator ID": 1, "No. of ranks": 2, "Rank": 1}')",
       "CAST(zeroblob(48) AS BLOB)",
       "'step1'",
       "16777216",
       "34",
       "59",
       "75",
       "1750000000000000001"});
  return byte < 256 - 3 * kOdd.size() ? std::to_string(byte % 2 == 0 ? byte / 2 % 12 : byte)
                                      : std::string(kOdd.at(byte % kOdd.size()));
}

/// Each row is a byte for its table and one for each value. A table's first row may lack a column.
std::string script_for(std::span<const TableLayout> layouts, std::string_view bytes) {
  const auto next = [&]() -> std::uint8_t {
    const char byte = bytes.empty() ? '\0' : bytes.front();
    bytes.remove_prefix(bytes.empty() ? 0 : 1);
    return byte;
  };
  std::string script;
  std::vector<std::size_t> widths(layouts.size());
  widths.back() = layouts.back().columns.size();
  while (!bytes.empty()) {
    const std::uint8_t choice = next();
    auto [table, columns] = layouts[choice % layouts.size()];
    std::size_t& width = widths[choice % layouts.size()];
    if (width == 0) {
      if (choice >= 0xE0) columns[next() % columns.size()] = "other";
      width = columns.size();
      script += fmt::format("CREATE TABLE {} ({});", table, fmt::join(columns, ","));
    }
    std::vector<std::string> values(width);
    for (std::string& value : values) value = value_for(next());
    script += fmt::format("INSERT INTO {} VALUES ({});", table, fmt::join(values, ","));
  }
  return script;
}

}  // namespace

Path write_database(std::string_view name, std::span<const TableLayout> layouts,
                    std::string_view start, std::string_view bytes) {
  Path path = write_scratch(name, "");
  sqlite::Database::open_output(path, path)
      .execute(fmt::format("PRAGMA journal_mode=OFF; BEGIN; {} {} COMMIT", start,
                           script_for(layouts, bytes)));
  return path;
}

}  // namespace stepwatch

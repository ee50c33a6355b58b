// SQLite has fuzzers of its own, so this makes sound databases with odd tables and values in them.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "commands.h"
#include "compat/msprof/recipe.h"
#include "fuzz.h"
#include "sqlite/database.h"

namespace stepwatch {
namespace {

struct Layout {
  std::string_view table;
  std::vector<std::string_view> columns;
};

const std::vector<Layout>& layouts() {
  static const std::vector<Layout> all = {
      {"STEP_TIME", {"startNs", "endNs", "id"}},
      {"MSTX_EVENTS",
       {"startNs", "endNs", "eventType", "message", "globalTid", "domainId", "connectionId"}},
      {"TASK", {"startNs", "endNs", "connectionId", "globalTaskId", "taskType", "streamId"}},
      {"COMPUTE_TASK_INFO", {"name", "globalTaskId", "taskType", "opType", "inputShapes"}},
      {"COMMUNICATION_OP", {"startNs", "endNs", "connectionId", "opName", "groupName", "opType"}},
      {"PYTORCH_API", {"startNs", "endNs", "connectionId", "type", "name", "globalTid"}},
      {"CANN_API", {"startNs", "endNs", "connectionId", "name", "globalTid"}},
      {"CONNECTION_IDS", {"id", "connectionId"}},
      {"MEMORY_RECORD", {"timestamp", "component", "deviceId", "totalAllocated", "totalReserved"}},
      {"RANK_DEVICE_MAP", {"rankId"}},
      {"HOST_INFO", {"hostName"}},
      {"META_DATA", {"name", "value"}},
      {"STRING_IDS", {"id", "value"}},
  };
  return all;
}

constexpr std::string_view kStrings =
    "CREATE TABLE STRING_IDS (id, value); INSERT INTO STRING_IDS VALUES (0, 'a'), (1, 'a_start'), "
    "(2, 'a_stop'),"
    "(3, 'ProfilerStep#1'), (4, 'MEMCPY_ASYNC'), (5, 'hcom_allReduce__1_0_1'), (6, "
    "'gloo:all_reduce'),"
    "(7, 'autograd::engine::evaluate_function'), (8, 'Optimizer.step#'), (9, 'hcom_send_'), (10, "
    "''), (11, 'a_0');";

/// Small numbers are the most, so that rows refer to each other.
std::string value_for(std::uint8_t byte) {
  constexpr auto kOdd =
      std::to_array<std::string_view>({"NULL",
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
                                       "1750000000000000001"});
  return byte < 256 - 4 * kOdd.size() ? std::to_string(byte % 2 == 0 ? byte / 2 % 12 : byte)
                                      : std::string(kOdd.at(byte % kOdd.size()));
}

/// Each row is a byte for its table and one for each value. A table's first row may lack a column.
std::string script_for(std::string_view bytes) {
  const auto next = [&]() -> std::uint8_t {
    const char byte = bytes.empty() ? '\0' : bytes.front();
    bytes.remove_prefix(bytes.empty() ? 0 : 1);
    return byte;
  };
  std::string script(kStrings);
  std::vector<std::size_t> widths(layouts().size());
  widths.back() = 2;
  while (!bytes.empty()) {
    const std::uint8_t choice = next();
    auto [table, columns] = layouts()[choice % layouts().size()];
    std::size_t& width = widths[choice % layouts().size()];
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

void fuzz(std::string_view input) {
  if (input.empty()) return;
  const auto choice = static_cast<std::uint8_t>(input.front());
  input.remove_prefix(1);
  make_folder(scratch("job"));
  for (int rank = 0; rank < 2; ++rank) {
    const Path path = write_scratch(fmt::format("job/ascend_pytorch_profiler_{}.db", rank), "");
    // The second rank lacks the end, so that the two have much in common.
    const std::string script = script_for(input.substr(0, input.size() - rank * input.size() / 8));
    sqlite::Database::open_output(path, path)
        .execute("PRAGMA journal_mode=OFF; BEGIN;" + script + "COMMIT");
  }
  if ((choice & 7) < 6) return run_some_command(scratch("job"), choice);
  run("cluster", {{"profiling_path", {scratch("job")}},
                  {"output_path", {scratch("")}},
                  {"mode", {fmt::format("{}", fmt::join(msprof::recipe_names(), ","))}},
                  {"mstx_form", {(choice & 8) != 0 ? "current" : "classic"}}});
}

}  // namespace stepwatch

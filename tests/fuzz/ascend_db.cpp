// Ascend databases. The first byte says what is done with them.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdint>
#include <string>
#include <vector>

#include "commands.h"
#include "compat/msprof/recipe.h"
#include "databases.h"
#include "fuzz.h"

namespace stepwatch {
namespace {

const std::vector<TableLayout>& layouts() {
  static const std::vector<TableLayout> all = {
      {"STEP_TIME", {"startNs", "endNs", "id"}},
      {"MSTX_EVENTS",
       {"startNs", "endNs", "eventType", "message", "globalTid", "domainId", "connectionId"}},
      {"TASK",
       {"startNs", "endNs", "connectionId", "globalTaskId", "taskType", "streamId", "deviceId"}},
      {"COMPUTE_TASK_INFO", {"name", "globalTaskId", "taskType", "opType", "inputShapes"}},
      {"COMMUNICATION_OP",
       {"startNs", "endNs", "connectionId", "opName", "groupName", "opType", "opId"}},
      {"COMMUNICATION_TASK_INFO", {"globalTaskId", "opId", "taskType", "srcRank", "dstRank"}},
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
    "'Notify_Wait'), (11, 'a_0');";

}  // namespace

void fuzz(std::string_view input) {
  if (input.empty()) return;
  const auto choice = static_cast<std::uint8_t>(input.front());
  input.remove_prefix(1);
  make_folder(scratch("job"));
  for (int rank = 0; rank < 2; ++rank) {
    // The second rank lacks the end, so that the two have much in common.
    write_database(fmt::format("job/ascend_pytorch_profiler_{}.db", rank), layouts(), kStrings,
                   input.substr(0, input.size() - rank * input.size() / 8));
  }
  if ((choice & 7) < 6) return run_some_command(scratch("job"), choice);
  run("cluster", {{"profiling_path", {scratch("job")}},
                  {"output_path", {scratch("")}},
                  {"mode", {fmt::format("{}", fmt::join(msprof::recipe_names(), ","))}},
                  {"mstx_form", {(choice & 8) != 0 ? "current" : "classic"}}});
}

}  // namespace stepwatch

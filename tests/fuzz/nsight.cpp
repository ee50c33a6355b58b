// Exports of Nsight Systems. The first byte says what is done with one.

#include <cstdint>
#include <vector>

#include "commands.h"
#include "databases.h"
#include "fuzz.h"

namespace stepwatch {

void fuzz(std::string_view input) {
  static const std::vector<TableLayout> layouts = {
      {"CUPTI_ACTIVITY_KIND_KERNEL",
       {"start", "end", "globalPid", "correlationId", "deviceId", "streamId", "demangledName"}},
      {"CUPTI_ACTIVITY_KIND_MEMCPY", {"start", "end", "globalPid", "correlationId", "copyKind"}},
      {"CUPTI_ACTIVITY_KIND_GRAPH_TRACE", {"start", "end", "globalPid", "correlationId"}},
      {"CUPTI_ACTIVITY_KIND_RUNTIME", {"start", "end", "globalTid", "correlationId", "nameId"}},
      {"NVTX_EVENTS",
       {"start", "end", "eventType", "globalTid", "domainId", "textId", "jsonText", "binaryData"}},
      {"NVTX_PAYLOAD_SCHEMA_ENTRIES", {"schemaId", "name", "offset"}},
      {"ThreadNames", {"globalTid", "nameId"}},
      {"TARGET_INFO_SESSION_START_TIME", {"utcEpochNs"}},
      {"StringIds", {"id", "value"}},
  };
  constexpr std::string_view kStrings =
      "CREATE TABLE StringIds (id, value); INSERT INTO StringIds VALUES (0, 'a'),"
      "(1, 'cudaLaunchKernel_v7000'), (2, 'cudaGraphLaunch'), (3, 'ProfilerStep#1, op_id = 1'),"
      "(4, 'ncclDevKernel_SendRecv'), (5, 'ncclSend'), (6, 'ncclCommInitRank'),"
      "(7, 'nccl:all_reduce, op_id = 2'), (8, 'pt_autograd_0'), (9, 'cudaStreamEndCapture'),"
      "(10, 'step[DECODE bs=1]'), (11, 'a_start');";
  if (input.empty()) return;
  run_some_command(write_database("report.sqlite", layouts, kStrings, input.substr(1)),
                   static_cast<std::uint8_t>(input.front()));
}

}  // namespace stepwatch

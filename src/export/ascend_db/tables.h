#pragma once

#include <initializer_list>
#include <map>
#include <string_view>

#include "output/row_inserter.h"

namespace stepwatch::ascend_db {

struct Layout {
  std::string_view name;
  /// As in CREATE TABLE.
  std::string_view columns;
};

// As torch_npu writes them.
inline constexpr Layout kStrings{"STRING_IDS", "id INTEGER PRIMARY KEY, value TEXT"};
inline constexpr Layout kApiTypes{"ENUM_API_TYPE", "id INTEGER PRIMARY KEY, name TEXT"};
inline constexpr Layout kEventTypes{"ENUM_MSTX_EVENT_TYPE", "id INTEGER PRIMARY KEY, name TEXT"};
inline constexpr Layout kMetadata{"META_DATA", "name TEXT, value TEXT"};
inline constexpr Layout kHost{"HOST_INFO", "hostUid TEXT, hostName TEXT"};
inline constexpr Layout kRanks{"RANK_DEVICE_MAP", "rankId INTEGER, deviceId INTEGER"};
inline constexpr Layout kSession{"SESSION_TIME_INFO", "startTimeNs INTEGER, endTimeNs INTEGER"};
inline constexpr Layout kSteps{"STEP_TIME", "id INTEGER, startNs INTEGER, endNs INTEGER"};
inline constexpr Layout kEvents{
    "MSTX_EVENTS",
    "startNs INTEGER, endNs INTEGER, eventType INTEGER, rangeId INTEGER, category INTEGER, "
    "message INTEGER, globalTid INTEGER, endGlobalTid INTEGER, domainId INTEGER, connectionId "
    "INTEGER"};
inline constexpr Layout kTasks{
    "TASK",
    "startNs INTEGER, endNs INTEGER, deviceId INTEGER, connectionId INTEGER, globalTaskId INTEGER, "
    "globalPid INTEGER, taskType INTEGER, contextId INTEGER, streamId INTEGER, taskId INTEGER, "
    "modelId INTEGER"};
inline constexpr Layout kKernels{
    "COMPUTE_TASK_INFO",
    "name INTEGER, globalTaskId INTEGER PRIMARY KEY, blockDim INTEGER, mixBlockDim INTEGER, "
    "taskType INTEGER, opType INTEGER, inputFormats INTEGER, inputDataTypes INTEGER, "
    "inputShapes INTEGER, outputFormats INTEGER, outputDataTypes INTEGER, outputShapes INTEGER, "
    "attrInfo INTEGER"};
inline constexpr Layout kCollectives{
    "COMMUNICATION_OP",
    "opName INTEGER, startNs INTEGER, endNs INTEGER, connectionId INTEGER, groupName INTEGER, "
    "opId INTEGER PRIMARY KEY, relay INTEGER, retry INTEGER, dataType INTEGER, algType INTEGER, "
    "count NUMERIC, opType INTEGER"};
inline constexpr Layout kRuntimeCalls{
    "CANN_API",
    "startNs INTEGER, endNs INTEGER, type INTEGER, globalTid INTEGER, "
    "connectionId INTEGER PRIMARY KEY, name INTEGER"};
inline constexpr Layout kFrameworkCalls{
    "PYTORCH_API",
    "startNs TEXT, endNs TEXT, globalTid INTEGER, connectionId INTEGER, name INTEGER, "
    "sequenceNumber INTEGER, fwdThreadId INTEGER, inputDtypes INTEGER, inputShapes INTEGER, "
    "callchainId INTEGER, type INTEGER"};
inline constexpr Layout kConnections{"CONNECTION_IDS", "id INTEGER, connectionId INTEGER"};

/// Adds rows to a database in one transaction. As in real profiles, a table without rows is absent.
class Tables {
 public:
  /// Errors call the file `name`.
  Tables(const Path& path, const Path& name);

  RowInserter& create(const Layout& layout);
  void add(const Layout& layout, std::initializer_list<Cell> row) { create(layout).add(row); }
  void commit();

 private:
  sqlite::Database database_;
  std::map<const Layout*, RowInserter> inserters_;
};

}  // namespace stepwatch::ascend_db

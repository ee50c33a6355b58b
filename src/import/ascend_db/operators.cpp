#include "import/ascend_db/operators.h"

#include <fmt/format.h>

#include <map>
#include <vector>

#include "base/error.h"
#include "format/ascend_schema.h"
#include "import/groups.h"
#include "import/stream/files.h"

namespace stepwatch::ascend_db {
namespace {

class OperatorReader {
 public:
  OperatorReader(const sqlite::Database& database, Cells& cells, Parts parts)
      : database_(&database), cells_(&cells), parts_(parts) {}

  Operators run() {
    if (parts_.has(Part::kComputeOperators) || parts_.has(Part::kCopies)) read_tasks();
    if (parts_.has(Part::kCommunicationOperators)) read_communication();
    if (parts_.has(Part::kAllTasks)) read_all_tasks();
    if (parts_.has(Part::kRuntimeCalls)) read_runtime_calls();
    if (parts_.has(Part::kDispatchTimes)) read_dispatch_times();
    return std::move(result_);
  }

 private:
  struct Description {
    std::optional<NameId> name, type, task_type, input_shapes;
  };

  SortedIndex<std::int64_t, Description> read_descriptions() {
    SortedIndex<std::int64_t, Description> descriptions;
    if (!parts_.has(Part::kComputeOperators)) return descriptions;
    const auto add = [&](const Row& row) {
      const auto id = row.integer(0);
      if (!id) return;
      descriptions.add(*id, !parts_.has(Part::kOperatorNames)
                                ? Description{}
                                : Description{cells_->string(row, 1), cells_->string(row, 2),
                                              cells_->string(row, 3), cells_->string(row, 4)});
    };
    if (parts_.has(Part::kOperatorNames)) {
      scan(*database_, "COMPUTE_TASK_INFO",
           {"globalTaskId", "name", "opType?", "taskType?", "inputShapes?"}, add);
    } else {
      scan(*database_, "COMPUTE_TASK_INFO", {"globalTaskId"}, add);
    }
    descriptions.seal();
    return descriptions;
  }

  void read_tasks() {
    const auto descriptions = read_descriptions();
    result_.compute.reserve(descriptions.size());
    const auto add = [&](const Row& row) {
      const auto id = row.integer(2);
      if (const Description* about = id ? descriptions.find(*id) : nullptr) {
        const auto device = cells_->interval(row, "TASK");
        if (!device) return;
        result_.compute.push_back(
            {*device, about->name, about->type, about->task_type, about->input_shapes});
        if (parts_.has(Part::kDispatchTimes))
          compute_connections_.push_back(Cells::connection(row, 3));
      } else if (parts_.has(Part::kCopies)) {
        const auto type = cells_->string(row, 4);
        if (!type || cells_->text(*type) != "MEMCPY_ASYNC") return;
        if (const auto device = cells_->interval(row, "TASK")) result_.copies.push_back(*device);
      }
    };
    // Stream markers can be most of the table, and SQLite passes over them fastest.
    const std::string not_a_marker = fmt::format("coalesce(connectionId, 0) NOT BETWEEN {} AND {}",
                                                 ascend::kNoMstxConnection + 1, ascend::kUnset - 1);
    if (parts_.has(Part::kCopies)) {
      scan(*database_, "TASK", {"startNs", "endNs", "globalTaskId?", "connectionId?", "taskType?"},
           add, not_a_marker);
    } else {
      scan(*database_, "TASK", {"startNs", "endNs", "globalTaskId?", "connectionId?"}, add,
           not_a_marker);
    }
  }

  /// The host's calls in `table`, by the connection that `connections_of` gives a row.
  SortedIndex<std::int64_t, Interval> read_calls(std::string_view table, auto connections_of) {
    SortedIndex<std::int64_t, Interval> calls;
    scan(*database_, table, {"startNs", "endNs", "connectionId?", "type?"}, [&](const Row& row) {
      connections_of(row, [&](std::int64_t connection) {
        if (const auto host = cells_->interval(row, table)) calls.add(connection, *host);
      });
    });
    calls.seal();
    return calls;
  }

  void read_all_tasks() {
    SortedIndex<std::int64_t, std::int64_t> links;
    scan(*database_, "CONNECTION_IDS", {"id", "connectionId"}, [&](const Row& row) {
      if (const auto connection = Cells::connection(row, 1))
        links.add(row.integer(0).value_or(-1), *connection);
    });
    links.seal();
    const auto framework = read_calls("PYTORCH_API", [&](const Row& row, auto add) {
      const auto id = row.integer(2);
      if (!id || row.integer(3).value_or(ascend::kApiOperator) != ascend::kApiOperator) return;
      for (const auto& link : links.all(*id)) add(link.value);
    });
    const auto runtime = read_calls("CANN_API", [](const Row& row, auto add) {
      if (const auto connection = Cells::connection(row, 2)) add(*connection);
    });
    scan(*database_, "TASK", {"startNs", "endNs", "connectionId?", "taskType?"},
         [&](const Row& row) {
           const auto call_in = [connection = Cells::connection(row, 2)](const auto& calls) {
             const Interval* call = connection ? calls.find(*connection) : nullptr;
             return call != nullptr ? std::optional(*call) : std::nullopt;
           };
           if (const auto device = cells_->interval(row, "TASK"))
             result_.tasks.push_back(
                 {*device, cells_->string(row, 3), call_in(framework), call_in(runtime)});
         });
  }

  void read_communication() {
    std::map<std::optional<std::int64_t>, std::optional<NameId>> types;
    scan(*database_, "ENUM_HCCL_DATA_TYPE", {"id?", "name?"},
         [&](const Row& row) { types[row.integer(0)] = cells_->intern(row.text(1).value_or("")); });
    const auto add = [&](const Row& row) {
      const auto device = cells_->interval(row, "COMMUNICATION_OP");
      if (!device) return;
      const std::optional<NameId> type = types[row.integer(7)];
      result_.communication.push_back(
          {*device, cells_->string(row, 2), cells_->string(row, 3), cells_->string(row, 4),
           std::nullopt, type,
           type ? bytes_of(row.integer(6), cells_->text(*type)) : std::nullopt});
      communication_connections_.push_back(Cells::connection(row, 5));
    };
    scan(*database_, "COMMUNICATION_OP",
         {"startNs", "endNs", "opName", "opType?", "groupName?", "connectionId?", "count?",
          "dataType?"},
         add);
  }

  void read_runtime_calls() {
    scan(*database_, "CANN_API", {"startNs", "endNs", "name"}, [&](const Row& row) {
      if (const auto host = cells_->interval(row, "CANN_API")) {
        result_.runtime_calls.push_back({*host, cells_->name(row, 2)});
      }
    });
  }

  void read_dispatch_times() {
    SortedIndex<std::int64_t, Nanos> starts;
    scan(*database_, "CANN_API", {"connectionId?", "startNs"}, [&](const Row& row) {
      const auto connection = Cells::connection(row, 0);
      const auto start = Cells::time(row, 1);
      if (connection && start) starts.add(*connection, *start);
    });
    starts.seal();
    const auto link = [&](auto& operators, const auto& connections) {
      for (std::size_t i = 0; i < operators.size(); ++i) {
        const auto connection = connections[i];
        const Nanos* start = connection ? starts.find(*connection) : nullptr;
        if (start != nullptr) operators[i].dispatched = *start;
      }
    };
    link(result_.compute, compute_connections_);
    link(result_.communication, communication_connections_);
  }

  const sqlite::Database* database_;
  Cells* cells_;
  Parts parts_;
  Operators result_;
  std::vector<std::optional<std::int64_t>> compute_connections_;
  std::vector<std::optional<std::int64_t>> communication_connections_;
};

}  // namespace

std::optional<InputPath> find_analysis_database(const InputPath& profile) {
  for (const char* name :
       {"analysis.db", "communication_analyzer.db", "analyze/communication_analyzer.db"}) {
    if (InputPath file = profile.sibling(name); is_file(file)) return file;
  }
  return std::nullopt;
}

Operators read_operators(const sqlite::Database& database, Cells& cells, Parts parts) {
  return OperatorReader(database, cells, parts).run();
}

std::vector<StatedBreakdown> read_step_trace_time(const sqlite::Database& analysis) {
  std::vector<StatedBreakdown> breakdowns;
  const auto add = [&](const Row& row) {
    const auto at = [&](int column) { return row.real(column).value_or(0); };
    breakdowns.push_back(
        {row.integer(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8), at(9)});
  };
  scan(analysis, "StepTraceTime",
       {"step", "computing", "communication_not_overlapped", "overlapped", "communication", "free",
        "stage?", "bubble?", "communication_not_overlapped_and_exclude_receive?", "preparing?"},
       add);
  return breakdowns;
}

std::vector<StatedBreakdown> read_stated_breakdowns(const InputPath& profile, Warnings& warnings) {
  const auto file = find_analysis_database(profile);
  if (!file) return {};
  try {
    return read_step_trace_time(sqlite::Database::open_input(on_disk(*file)));
  } catch (const Error& error) {
    // The other parts can do without this file.
    warnings.add(Problem::kUnreadableFile, error.what());
    return {};
  }
}

}  // namespace stepwatch::ascend_db

#include "import/ascend_db/supplement.h"

#include <fmt/format.h>

#include <system_error>
#include <vector>

#include "base/error.h"
#include "format/ascend_schema.h"

namespace stepwatch::ascend_db {
namespace {

std::optional<Path> find_analysis_database(const Path& profile) {
  for (const char* name :
       {"analysis.db", "communication_analyzer.db", "analyze/communication_analyzer.db"}) {
    std::error_code ignored;
    Path path = profile.parent_path() / name;
    if (std::filesystem::is_regular_file(path, ignored)) return path;
  }
  return std::nullopt;
}

class SupplementReader {
 public:
  SupplementReader(const sqlite::Database& database, Cells& cells, Parts parts)
      : database_(&database), cells_(&cells), parts_(parts) {}

  Supplement run(Warnings& warnings) {
    if (parts_.has(Part::kComputeOperators) || parts_.has(Part::kCopies)) read_tasks();
    if (parts_.has(Part::kCommunicationOperators)) read_communication();
    if (parts_.has(Part::kRuntimeCalls)) read_runtime_calls();
    if (parts_.has(Part::kDispatchTimes)) read_dispatch_times();
    if (parts_.has(Part::kStepTraces)) {
      try {
        read_step_traces();
      } catch (const Error& error) {
        // Other recipes in the same pass can do without this file.
        result_.step_traces.clear();
        warnings.add(Problem::kUnreadableFile, error.what());
      }
    }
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
    result_.compute_operators.reserve(descriptions.size());
    const auto add = [&](const Row& row) {
      const auto id = row.integer(2);
      if (const Description* about = id ? descriptions.find(*id) : nullptr) {
        const auto device = cells_->interval(row, "TASK");
        if (!device) return;
        result_.compute_operators.push_back(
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

  void read_communication() {
    const auto add = [&](const Row& row) {
      const auto device = cells_->interval(row, "COMMUNICATION_OP");
      if (!device) return;
      result_.communication_operators.push_back(
          {*device, cells_->string(row, 2), cells_->string(row, 3), cells_->string(row, 4)});
      communication_connections_.push_back(Cells::connection(row, 5));
    };
    scan(*database_, "COMMUNICATION_OP",
         {"startNs", "endNs", "opName", "opType?", "groupName?", "connectionId?"}, add);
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
    link(result_.compute_operators, compute_connections_);
    link(result_.communication_operators, communication_connections_);
  }

  void read_step_traces() {
    const auto path = find_analysis_database(database_->name());
    if (!path) return;
    const auto add = [&](const Row& row) {
      const auto at = [&](int column) { return row.real(column).value_or(0); };
      result_.step_traces.push_back({row.integer(0), at(1), at(2), at(3), at(4), at(5)});
    };
    scan(sqlite::Database::open_input(*path), "StepTraceTime",
         {"step", "computing", "communication_not_overlapped", "overlapped", "communication",
          "free"},
         add);
  }

  const sqlite::Database* database_;
  Cells* cells_;
  Parts parts_;
  Supplement result_;
  std::vector<std::optional<std::int64_t>> compute_connections_;
  std::vector<std::optional<std::int64_t>> communication_connections_;
};

}  // namespace

Supplement read_supplement(const sqlite::Database& database, Cells& cells, Parts parts,
                           Warnings& warnings) {
  return SupplementReader(database, cells, parts).run(warnings);
}

}  // namespace stepwatch::ascend_db

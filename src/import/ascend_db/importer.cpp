#include "import/ascend_db/importer.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "base/numbers.h"
#include "base/selection.h"
#include "base/text.h"
#include "format/ascend_schema.h"
#include "import/ascend_db/annotations.h"
#include "import/ascend_db/layout.h"
#include "import/ascend_db/operators.h"
#include "import/ascend_db/profile_database.h"
#include "import/ascend_db/side_files.h"
#include "import/groups.h"
#include "import/hccl_tasks.h"
#include "import/json_values.h"
#include "import/launch_table.h"

namespace stepwatch::ascend_db {
namespace {

bool has_profile_tables(auto has_table) {
  const auto tables = {"MSTX_EVENTS", "TASK",      "PYTORCH_API",
                       "CANN_API",    "STEP_TIME", "COMMUNICATION_OP"};
  return has_table("STRING_IDS") && std::ranges::any_of(tables, has_table);
}

Origin read_origin(const sqlite::Database& database, const Source& source, Warnings& warnings) {
  Origin origin{.format = "ascend-db",
                .rank = source.stated_rank,
                .host = source.surroundings.named_host,
                .platform = "Ascend"};
  std::set<Rank> ranks;
  scan(database, "RANK_DEVICE_MAP", {"rankId?"}, [&](const Row& row) {
    const Rank rank = row.integer(0).value_or(-1);
    if (rank >= 0 && rank != ascend::kUnset) ranks.insert(rank);
  });
  if (ranks.size() == 1 || (!origin.rank && !ranks.empty())) origin.rank = *ranks.begin();
  if (ranks.size() > 1) {
    warnings.add(Problem::kRankConflict, fmt::format("it lists ranks {} and is counted as one",
                                                     format_ids({ranks.begin(), ranks.end()})));
  }
  scan(database, "HOST_INFO", {"hostName?"},
       [&](const Row& row) { origin.host = to_valid_utf8(row.text(0).value_or("")); });
  return origin;
}

/// The communication groups by name, if the framework recorded them.
nlohmann::json read_groups(const sqlite::Database& database) {
  nlohmann::json groups;
  scan(database, "META_DATA", {"name?", "value?"}, [&](const Row& row) {
    if (row.text(0) != "parallel_group_info") return;
    groups = parse_shallow(row.text(1).value_or(""));
  });
  return groups;
}

std::vector<Rank> members_of(const nlohmann::json& groups, std::string_view name) {
  const auto group = groups.find(std::string(name));
  if (group == groups.end()) return {};
  const auto listed = group->find("global_ranks");
  if (listed == group->end() || !listed->is_array()) return {};
  std::vector<Rank> members;
  for (const nlohmann::json& member : *listed)
    members.push_back(member.is_number_integer() ? member.get<Rank>() : -1);
  return members;
}

/// Scans each table once, in an order that lets every join look up what is already in memory.
class TableReader {
 public:
  TableReader(const sqlite::Database& database, Parts parts, ProfileBuilder& builder,
              Warnings& warnings)
      : database_(&database),
        warnings_(&warnings),
        parts_(parts),
        builder_(&builder),
        cells_(database, builder, warnings),
        launches_(builder) {}

  void run(std::optional<Rank> rank) {
    read_steps();
    if (parts_.has(Part::kAnnotations)) {
      annotations_.read(*database_, cells_, builder_->default_domain(), *warnings_);
    }
    if (parts_.has(Part::kActivity)) {
      const nlohmann::json groups = read_groups(*database_);
      add_ascend_groups(groups, builder_->profile());
      read_collective_parts();
      read_tasks();
      read_collectives(groups);
      link_collective_parts(rank, groups);
      launches_.seal();
      read_framework_calls();
      read_runtime_calls();
      launches_.link();
    } else {
      read_annotation_tasks();
      if (annotations_.has_marks()) read_framework_calls();
    }
    if (parts_.has(Part::kMemory)) read_memory();
    annotations_.add_to(*builder_);
    builder_->profile().operators = read_operators(*database_, cells_, parts_);
  }

 private:
  struct Kernel {
    NameId name{};
    std::optional<NameId> type;
    std::optional<NameId> inputs;
    std::optional<NameId> outputs;
  };
  struct CollectivePart {
    std::optional<std::int64_t> collective;
    bool is_wait = false;
    HcclTasks::Task task;
  };

  void read_steps() {
    scan(*database_, "STEP_TIME", {"startNs", "endNs", "id"}, [&](const Row& row) {
      const auto host = cells_.interval(row, "STEP_TIME");
      const auto id = row.integer(2);
      if (host && id) builder_->profile().steps.push_back({*id, *host});
    });
  }

  void read_annotation_tasks() {
    const auto& ids = annotations_.connections();
    if (!ids) return;
    const auto link = [&](const Row& row) {
      const auto device = cells_.interval(row, "TASK");
      const auto connection = Cells::connection(row, 2);
      if (device && connection) annotations_.link_task(*connection, *device);
    };
    scan(*database_, "TASK", {"startNs", "endNs", "connectionId?"}, link,
         fmt::format("connectionId BETWEEN {} AND {}", ids->start, ids->end));
  }

  SortedIndex<std::int64_t, Kernel> read_kernels() {
    SortedIndex<std::int64_t, Kernel> kernels;
    const auto add = [&](const Row& row) {
      if (const auto id = row.integer(0))
        kernels.add(*id, {cells_.name(row, 1), cells_.string(row, 2), cells_.string(row, 3),
                          cells_.string(row, 4)});
    };
    scan(*database_, "COMPUTE_TASK_INFO",
         {"globalTaskId", "name", "opType?", "inputShapes?", "outputShapes?"}, add);
    kernels.seal();
    return kernels;
  }

  // Tasks that are neither described as compute nor copies are waits, the parts of a collective,
  // or envelopes around other tasks.
  void read_tasks() {
    const SortedIndex<std::int64_t, Kernel> kernels = read_kernels();

    const auto add = [&](const Row& row) {
      const auto device = cells_.interval(row, "TASK");
      if (!device) return;
      const auto connection = Cells::connection(row, 2);
      const auto id = row.integer(3);
      const std::int32_t stream = stream_numbered(row.integer(5));
      const std::int16_t device_id = device_numbered(row.integer(6));
      if (const Kernel* kernel = id ? kernels.find(*id) : nullptr) {
        if (const auto type = kernel->type; type && cells_.text(*type) != "N/A")
          builder_->operators().add_kernel(
              {builder_->profile().tasks.size(), *type, kernel->inputs, kernel->outputs});
        launches_.add_task(
            {.device = *device, .name = kernel->name, .device_id = device_id, .stream = stream},
            connection);
        return;
      }
      if (CollectivePart* part = id ? collective_parts_.find(*id) : nullptr;
          part != nullptr && part->is_wait)
        part->task.waited = device->length();
      if (connection && annotations_.link_task(*connection, *device)) return;
      const auto type = cells_.string(row, 4);
      if (type && starts_with_any(cells_.text(*type), {"MEMCPY", "MEMSET"})) {
        launches_.add_task({.device = *device,
                            .name = *type,
                            .kind = TaskKind::kCopy,
                            .device_id = device_id,
                            .stream = stream},
                           connection);
      }
    };
    scan(*database_, "TASK",
         {"startNs", "endNs", "connectionId?", "globalTaskId?", "taskType?", "streamId?",
          "deviceId?"},
         add);
  }

  void read_collective_parts() {
    const auto add = [&](const Row& row) {
      const auto id = row.integer(0);
      const auto type = cells_.string(row, 2);
      if (!id) return;
      collective_parts_.add(*id, {row.integer(1),
                                  type && HcclTasks::is_wait(cells_.text(*type)),
                                  {row.integer(3), row.integer(4)}});
    };
    scan(*database_, "COMMUNICATION_TASK_INFO",
         {"globalTaskId?", "opId?", "taskType?", "srcRank?", "dstRank?"}, add);
    collective_parts_.seal();
  }

  void read_collectives(const nlohmann::json& groups) {
    Profile& profile = builder_->profile();
    std::map<NameId, std::optional<std::int64_t>> sizes;
    std::map<std::optional<std::int64_t>, std::string> types;
    scan(*database_, "ENUM_HCCL_DATA_TYPE", {"id?", "name?"},
         [&](const Row& row) { types[row.integer(0)] = row.text(1).value_or(""); });
    const auto add = [&](const Row& row) {
      const auto device = cells_.interval(row, "COMMUNICATION_OP");
      if (!device) return;
      if (const auto group = cells_.string(row, 4)) {
        const auto [size, is_new] = sizes.try_emplace(*group);
        if (const auto count = is_new ? std::ssize(members_of(groups, cells_.text(*group))) : 0;
            count > 0)
          size->second = count;
        profile.task_collectives[profile.tasks.size()] = {
            .group = group,
            .group_size = size->second,
            .bytes = whole_buffer(cells_.text(cells_.string(row, 3).value_or(*group)),
                                  bytes_of(row.integer(7), types[row.integer(8)]), size->second)};
      }
      if (const auto id = row.integer(5)) collectives_by_id_.add(*id, profile.tasks.size());
      launches_.add_task({.device = *device,
                          .name = cells_.name(row, 3),
                          .kind = TaskKind::kCommunication,
                          .device_id = device_numbered(row.integer(6))},
                         Cells::connection(row, 2));
    };
    scan(*database_, "COMMUNICATION_OP",
         {"startNs", "endNs", "connectionId?", "opName", "groupName?", "opId?", "deviceId?",
          "count?", "dataType?"},
         add);
    collectives_by_id_.seal();
  }

  void link_collective_parts(std::optional<Rank> rank, const nlohmann::json& groups) {
    HcclTasks tasks;
    for (const auto& [id, part] : collective_parts_.entries()) {
      const std::size_t* collective =
          part.collective ? collectives_by_id_.find(*part.collective) : nullptr;
      if (collective != nullptr) tasks.add(*collective, part.task);
    }
    tasks.apply(builder_->profile(), rank,
                [&](std::string_view group) { return members_of(groups, group); });
  }

  /// Some releases of torch_npu swap the columns of shapes and of types, which lie side by side.
  std::string_view shapes_in(const Row& row, int first_column) const {
    for (const int column : {first_column, first_column + 1}) {
      const auto id = cells_.string(row, column);
      const std::string_view text = id ? cells_.text(*id) : "";
      if (!text.empty() && (is_digit(text.front()) || text.front() == ';')) return text;
    }
    return "";
  }

  void read_framework_calls() {
    const bool needs_operators = parts_.has(Part::kActivity);
    const auto& ids = annotations_.connections();
    SortedIndex<std::int64_t, std::int64_t> links;
    const auto add_link = [&](const Row& row) {
      const auto id = row.integer(0);
      const auto connection = Cells::connection(row, 1);
      if (id && connection) links.add(*id, *connection);
    };
    scan(*database_, "CONNECTION_IDS", {"id", "connectionId"}, add_link,
         needs_operators || !ids ? "" : fmt::format("connectionId >= {}", ids->start));
    links.seal();

    const auto add_call = [&](const Row& row) {
      const auto id = row.integer(2);
      const auto linked = id ? links.all(*id) : decltype(links.all(0)){};
      const bool is_operator =
          needs_operators && row.integer(3).value_or(ascend::kApiOperator) == ascend::kApiOperator;
      if (!is_operator && linked.empty()) return;
      const auto host = cells_.interval(row, "PYTORCH_API");
      if (!host) return;
      for (const auto& link : linked) annotations_.link_framework(link.value, host->start);
      if (!is_operator) return;

      const NameId name = cells_.name(row, 4);
      const ThreadIndex thread = cells_.thread(row, 5);
      builder_->add_operator(builder_->role_of(cells_.text(name)), cells_.text(name), thread, *host,
                             shapes_in(row, 6));
      for (const auto& link : linked) launches_.offer_innermost(link.value, {*host, name, thread});
    };
    if (needs_operators) {
      scan(*database_, "PYTORCH_API",
           {"startNs", "endNs", "connectionId?", "type?", "name", "globalTid?", "inputShapes?",
            "inputDtypes?"},
           add_call);
    } else {
      scan(*database_, "PYTORCH_API", {"startNs", "endNs", "connectionId?"}, add_call,
           "connectionId IS NOT NULL");
    }
  }

  // A runtime call is made later and on a queue thread, so it stands in only where no framework
  // call is known.
  void read_runtime_calls() {
    std::unordered_map<std::optional<NameId>, Blocking> known = {{std::nullopt, Blocking::kNone}};
    const auto offer = [&](const Row& row) {
      const auto connection = Cells::connection(row, 2);
      const auto name = cells_.string(row, 3);
      const auto [entry, is_new] = known.try_emplace(name);
      if (is_new && name) entry->second = blocking_of(cells_.text(*name));
      const bool is_launch = connection && launches_.lacks(*connection);
      if (const auto end = Cells::time(row, 1); end && connection && !is_launch)
        launches_.dispatch(*connection, *end);
      if (!is_launch && entry->second == Blocking::kNone) return;
      const auto host = cells_.interval(row, "CANN_API");
      if (!host) return;
      const NameId call = cells_.name(row, 3);
      const ThreadIndex thread = cells_.thread(row, 4);
      if (is_launch) launches_.offer_innermost(*connection, {*host, call, thread});
      if (entry->second != Blocking::kNone)
        builder_->operators().add_blocking(
            {*host, call, thread, entry->second == Blocking::kAllocates});
    };
    scan(*database_, "CANN_API", {"startNs", "endNs", "connectionId?", "name", "globalTid?"},
         offer);
  }

  void read_memory() {
    const auto add = [&](const Row& row) {
      const auto time = Cells::time(row, 0);
      const auto component = cells_.string(row, 1);
      // A name such as PTA+GE stands for the sum of two others.
      if (!time || !component || contains(cells_.text(*component), "+")) return;
      builder_->add_memory({*time, *component, row.integer(2).value_or(0)}, row.integer(3),
                           row.integer(4));
    };
    scan(*database_, "MEMORY_RECORD",
         {"timestamp?", "component?", "deviceId?", "totalAllocated?", "totalReserved?"}, add);
  }

  const sqlite::Database* database_;
  Warnings* warnings_;
  Parts parts_;
  ProfileBuilder* builder_;
  Cells cells_;
  Annotations annotations_;
  LaunchTable launches_;
  /// By task id.
  SortedIndex<std::int64_t, CollectivePart> collective_parts_;
  /// Indices into the profile's tasks.
  SortedIndex<std::int64_t, std::size_t> collectives_by_id_;
};

void add_stated_communication(const sqlite::Database& database, const Source& source,
                              Profile& profile, Warnings& warnings) {
  SideFiles found = read_side_files(source.file(), Problem::kUnreadableFile, warnings);
  if (profile.stated_breakdowns.empty()) profile.stated_breakdowns = std::move(found.steps);
  StatedCommunication& stated = profile.stated_communication = std::move(found.communication);
  add_stated_groups(read_groups(database), stated);
  stated.layout = read_layout(source.surroundings.capture_folder);
  stated.folder = to_valid_utf8(source.surroundings.capture_folder.string());
  scan(database, "HOST_INFO", {"hostUid?"},
       [&](const Row& row) { stated.host_id = to_valid_utf8(row.text(0).value_or("")); });
  scan(database, "RANK_DEVICE_MAP", {"deviceId?"},
       [&](const Row& row) { stated.device = row.integer(0); });
}

/// Where the database does not list the tasks of its collectives, analysis.db may tell their
/// transit.
void add_transit_times(const InputPath& database, Profile& profile, Warnings& warnings) {
  const auto has_wait = [](const auto& entry) { return entry.second.wait.least_members > 0; };
  if (profile.task_collectives.empty() || std::ranges::any_of(profile.task_collectives, has_wait))
    return;
  const SideFiles found = read_side_files(database, Problem::kSkippedFile, warnings);
  // The two files name groups differently, but a collective's name tells its group.
  std::map<std::string_view, StatedWait> waits;
  for (const StatedCommunication::Time& one : found.communication.times)
    waits[found.communication.names[one.subject.name]] = stated_wait_of(one, found);
  for (auto& [task, id] : profile.task_collectives) {
    const auto wait = waits.find(profile.names[profile.tasks[task].name]);
    if (wait != waits.end()) id.wait = wait->second;
  }
}

class DatabaseImporter final : public Importer {
 public:
  DatabaseImporter()
      : Importer({"ascend-db", "an Ascend database", "database", /*is_database=*/true}) {}

  bool probe(const FileHead& head) const override {
    return has_profile_tables([&](std::string_view table) { return head.has_table(table); });
  }

  void read(const Source& source, const ReadRequest& request, const ProfileSink& sink,
            Warnings& warnings) const override {
    const auto database = sqlite::Database::open_input(on_disk(source.file()));
    if (!has_profile_tables(
            [&](std::string_view table) { return !database.columns_of(table).empty(); })) {
      throw Error(source.path, "a database without the tables of an Ascend profile");
    }
    Origin origin = read_origin(database, source, warnings);
    const auto rank = origin.rank ? origin.rank : source.surroundings.named_rank;
    if (rank && !request.wants_rank(*rank)) return;

    ProfileBuilder builder(request.choices);
    builder.profile().origin = std::move(origin);
    TableReader(database, request.parts, builder, warnings).run(rank);
    add_transit_times(source.file(), builder.profile(), warnings);
    if (request.parts.has(Part::kStatedBreakdowns)) {
      builder.profile().stated_breakdowns = read_stated_breakdowns(source.file(), warnings);
    }
    if (request.parts.has(Part::kStatedCommunication))
      add_stated_communication(database, source, builder.profile(), warnings);
    builder.finish(warnings);
    builder.push(request.parts, sink, warnings);
  }

  bool claims_name(std::string_view file_name) const override {
    return producer_of(file_name) != Producer::kUnknown;
  }
  bool is_companion(const FileHead& head) const override {
    return head.has_table("STRING_IDS") || head.has_table("StepTraceTime") ||
           is_profiler_csv(head.path());
  }
  void narrow(Folder& folder, Warnings& warnings) const override {
    narrow_to_parsed(folder, warnings);
  }
  void describe(Source& source) const override { describe_by_layout(source); }
};

}  // namespace

const Importer& importer() {
  static const DatabaseImporter instance;
  return instance;
}

}  // namespace stepwatch::ascend_db

#include "import/nsight/importer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/numbers.h"
#include "base/sort_rows.h"
#include "base/text.h"
#include "import/nsight/nvtx.h"

namespace stepwatch::nsight {
namespace {

using sqlite::Row;

constexpr std::string_view kKernels = "CUPTI_ACTIVITY_KIND_KERNEL";
constexpr std::string_view kCalls = "CUPTI_ACTIVITY_KIND_RUNTIME";

/// By CUPTI's `copyKind`.
std::string_view name_of_copy(std::int64_t kind) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"Memcpy", "Memcpy HtoD", "Memcpy DtoH", "Memcpy HtoA", "Memcpy AtoH", "Memcpy AtoA",
       "Memcpy AtoD", "Memcpy DtoA", "Memcpy DtoD", "Memcpy HtoH", "Memcpy PtoP"});
  return kNames.at(kind > 0 && kind < std::ssize(kNames) ? kind : 0);
}

/// `cudaLaunchKernel` for `cudaLaunchKernel_v7000`.
std::string_view without_version(std::string_view call) {
  const std::size_t mark = call.rfind("_v");
  const bool is_version =
      mark != std::string_view::npos && parse_digits(call.substr(mark + 2)).value_or(0) >= 1000;
  return is_version ? call.substr(0, mark) : call;
}

class TaskReader {
 public:
  TaskReader(const sqlite::Database& database, Processes& processes, Warnings& warnings)
      : database_(&database), processes_(&processes), warnings_(&warnings) {}

  void read() {
    read_tasks(kKernels, TaskKind::kCompute, [&](Process& process, const Row& row) {
      return processes_->name(process,
                              processes_->string(row.integer(6)) ? row.integer(6) : row.integer(7));
    });
    read_tasks("CUPTI_ACTIVITY_KIND_MEMCPY", TaskKind::kCopy, [](Process& process, const Row& row) {
      return process.profile().names.intern(name_of_copy(row.integer(8).value_or(0)));
    });
    read_tasks("CUPTI_ACTIVITY_KIND_MEMSET", TaskKind::kCopy, [](Process& process, const Row&) {
      return process.profile().names.intern("Memset");
    });
    read_tasks("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", TaskKind::kCompute,
               [&](Process& process, const Row& row) {
                 graphs_.emplace(&process, row.integer(3));
                 return process.profile().names.intern("(CUDA graph)");
               });
    if (!graphs_.empty()) {
      warnings_->add(Problem::kLostTasks,
                     "graphs were traced whole; profile with --cuda-graph-trace=node");
    }
    scan(*database_, kCalls,
         {"start", "end", "globalTid?", "correlationId?", "nameId?", "returnValue?"},
         [&](const Row& row) { add_call(row); });
  }

 private:
  void read_tasks(std::string_view table, TaskKind kind, auto name_of) {
    const auto add = [&](const Row& row) {
      const auto device = processes_->interval(row, table);
      if (!device) return;
      Process& process = processes_->of(row.integer(2).value_or(0));
      process.launches.add_task({.device = *device,
                                 .name = name_of(process, row),
                                 .kind = kind,
                                 .device_id = device_numbered(row.integer(4)),
                                 .stream = stream_numbered(row.integer(5))},
                                row.integer(3));
    };
    scan(*database_, table,
         {"start", "end", "globalPid?", "correlationId?", "deviceId?", "streamId?",
          "demangledName?", "shortName?", "copyKind?"},
         add);
  }

  void add_call(const Row& row) {
    const auto correlation = row.integer(3);
    if (!correlation || row.integer(5).value_or(0) != 0) return;
    const auto host = processes_->interval(row, kCalls);
    if (!host) return;
    const std::int64_t id = row.integer(2).value_or(0);
    Process& process = processes_->of(id);
    const ThreadIndex thread = processes_->thread(process, id);
    StringPool& names = process.profile().names;
    process.calls.add(
        {*correlation, *host,
         names.intern(without_version(names[processes_->name(process, row.integer(4))])), thread});
    // Nothing tells which part of such a graph is communication.
    if (graphs_.contains({&process, correlation}))
      process.profile().lost_launches.push_back({{host->start, thread}, true});
  }

  const sqlite::Database* database_;
  Processes* processes_;
  Warnings* warnings_;
  /// With the correlation id of each.
  std::set<std::pair<const Process*, std::optional<std::int64_t>>> graphs_;
};

/// The rank is that of the command that was profiled, if a launcher gave it one.
Origin read_origin(const sqlite::Database& database) {
  Origin origin{.format = "nsight"};
  scan(database, "TARGET_INFO_SESSION_START_TIME", {"utcEpochNs?"}, [&](const Row& row) {
    origin.time_base = std::clamp<Nanos>(row.integer(0).value_or(0), 0, kMaxTime);
  });
  scan(database, "TARGET_INFO_SYSTEM_ENV", {"name?", "value?"}, [&](const Row& row) {
    if (row.text(0) == "Hostname") origin.host = to_valid_utf8(row.text(1).value_or(""));
  });
  for (const std::string_view variable :
       {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    const std::string start = fmt::format("{}=\"", variable);
    scan(database, "META_DATA_CAPTURE", {"name?", "value?"}, [&](const Row& row) {
      std::string_view text = row.text(1).value_or("");
      if (origin.rank || row.text(0) != "PROCESS_0:ENVIRONMENT_VARIABLE" ||
          !text.starts_with(start))
        return;
      text.remove_prefix(start.size());
      origin.rank = parse_digits(text.substr(0, text.find('"')));
    });
  }
  return origin;
}

/// The processes that ran kernels or, if none did, all. They come in the order of their devices,
/// which is how launchers hand out ranks, or else in that of their ids.
std::vector<Process*> choose_ranks(Processes& processes) {
  std::map<const Process*, std::int16_t> devices;
  std::vector<Process*> ranks;
  for (auto& [id, process] : processes.all()) {
    ranks.push_back(&process);
    const Profile& profile = process.profile();
    const auto kernel = std::ranges::find(profile.tasks, TaskKind::kCompute, &DeviceTask::kind);
    if (!profile.lost_launches.empty()) devices[&process] = kNoDevice;
    if (kernel != profile.tasks.end())
      devices[&process] = profile.tasks[profile.tasks.size() / 2].device_id;
  }
  if (devices.empty()) return ranks;
  std::erase_if(ranks, [&](const Process* process) { return !devices.contains(process); });
  if (std::ranges::none_of(devices, [](const auto& one) { return one.second == kNoDevice; }))
    sort_rows(ranks, {}, [&](const Process* process) { return devices.at(process); });
  return ranks;
}

class NsightImporter final : public Importer {
 public:
  NsightImporter() : Importer({"nsight", "an SQLite export of Nsight Systems"}) {}

  bool claims_name(std::string_view file_name) const override {
    return file_name.ends_with(".sqlite");
  }
  bool probe(const FileHead& head) const override {
    return head.has_table("StringIds") &&
           (head.has_table_like("cupti_activity_") || head.has_table("NVTX_EVENTS") ||
            head.has_table_like("target_info_"));
  }

  void read(const Source& source, const ReadRequest& request, const ProfileSink& sink,
            Warnings& warnings) const override {
    const auto database = sqlite::Database::open_input(on_disk(source.file()));
    Processes processes(database, request.choices, warnings);
    NcclCalls nccl(database);
    TaskReader(database, processes, warnings).read();
    read_nvtx(database, processes, nccl, warnings);
    for (auto& [id, process] : processes.all())
      process.calls.link(process.launches, process.builder);
    const std::vector<Process*> ranks = choose_ranks(processes);
    if (ranks.empty())
      throw Error(source.path, "it has neither CUDA nor NVTX; profile with --trace=cuda,nvtx");

    const Origin origin = read_origin(database);
    std::set<std::optional<Rank>> nccl_ranks;
    for (const Process* process : ranks) nccl_ranks.insert(nccl.rank_of(*process));
    const bool has_nccl_ranks =
        nccl_ranks.size() == ranks.size() && !nccl_ranks.contains(std::nullopt);
    for (std::uint32_t part = 0; part < ranks.size(); ++part) {
      Process& process = *ranks[part];
      Origin& own = process.profile().origin = origin;
      if (ranks.size() > 1) {
        own.part = part;
        own.rank = has_nccl_ranks ? nccl.rank_of(process) : std::nullopt;
      }

      process.builder.finish(warnings);
      nccl.identify(process);
      process.builder.push(request.parts, sink, warnings);
    }
  }
};

}  // namespace

const Importer& importer() {
  static const NsightImporter instance;
  return instance;
}

}  // namespace stepwatch::nsight

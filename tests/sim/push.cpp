#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "import/profile_builder.h"
#include "sim/simulate.h"

namespace stepwatch::sim {
namespace {

std::optional<GroupRole> role_on(Axis axis) {
  switch (axis) {
    case Axis::kData: return GroupRole::kData;
    case Axis::kTensor: return GroupRole::kTensor;
    case Axis::kPipeline: return GroupRole::kPipeline;
    case Axis::kExpert: return GroupRole::kExpert;
    default: return std::nullopt;
  }
}

class TraceImporter {
 public:
  TraceImporter(const Run& run, const RankTrace& trace, Library library)
      : run_(&run),
        trace_(&trace),
        is_hccl_(library == Library::kHccl),
        builder_({}),
        thread_(builder_.add_thread({trace.process(), trace.process()})) {}

  void push(Parts parts, const ProfileSink& sink, Warnings& warnings) {
    Profile& profile = builder_.profile();
    profile.origin = {.format = "simulated",
                      .rank = trace_->rank,
                      .world_size = run_->world_size,
                      .host = trace_->host,
                      .time_base = kTimeBase};
    for (const int group : trace_->groups) declare(group);
    for (const auto& [name, host] : trace_->ranges) {
      if (!is_hccl_ || !name.starts_with("nccl:")) builder_.add_annotation(name, thread_, host, {});
    }
    for (const auto& [host, name] : trace_->launches)
      builder_.events().launches.push_back({host, intern(name), thread_});
    for (const TraceTask& task : trace_->tasks) add_task(task);
    profile.host_waits = trace_->host_waits;
    builder_.finish(warnings);
    builder_.push(parts, sink, warnings);
  }

 private:
  NameId intern(std::string_view name) { return builder_.profile().names.intern(name); }

  NameId name_of_group(int group) {
    return intern(is_hccl_ ? fmt::format("group_name_{}", group) : std::to_string(group));
  }

  void declare(int index) {
    const Group& group = run_->groups[index];
    builder_.profile().groups.push_back(
        {name_of_group(index), group.members,
         run_->metadata.has_descriptions ? role_on(group.axis) : std::nullopt});
  }

  void add_task(const TraceTask& task) {
    Profile& profile = builder_.profile();
    DeviceTask added{.device = task.device,
                     .name = intern(task.name),
                     .launch = static_cast<LaunchIndex>(task.launch),
                     .kind = task.is_copy() ? TaskKind::kCopy : TaskKind::kCompute,
                     .device_id = device_numbered(trace_->rank % kRanksPerHost),
                     .stream = task.stream};
    if (task.message) {
      const Message& message = trace_->messages[*task.message];
      added.kind = TaskKind::kCommunication;
      if (is_hccl_) added.name = next_hccl_name(message);
      profile.task_collectives[profile.tasks.size()] =
          is_hccl_ ? CollectiveId{.group = name_of_group(message.group)} : nccl_id(message);
    }
    profile.tasks.push_back(added);
  }

  /// Each rank counts for itself, so a send and its receive may have different numbers.
  NameId next_hccl_name(const Message& message) {
    const int digits = (503 + 37 * message.group) % 1000;
    return intern(fmt::format("hcom_{}__{:03}_{}_1", names_of(message.operation).hccl, digits,
                              counts_[message.group]++));
  }

  CollectiveId nccl_id(const Message& message) {
    const Metadata& metadata = run_->metadata;
    CollectiveId id{.operation = intern(names_of(message.operation).kineto)};
    if (metadata.has_groups) {
      id.group = name_of_group(message.group);
      id.group_size = std::ssize(run_->groups[message.group].members);
    }
    if (metadata.has_bytes) id.bytes = std::max(message.bytes_in, message.bytes_out);
    if (metadata.has_peers) id.peer = message.peer;
    return id;
  }

  const Run* run_;
  const RankTrace* trace_;
  bool is_hccl_;
  ProfileBuilder builder_;
  ThreadIndex thread_;
  /// By group.
  std::map<int, int> counts_;
};

}  // namespace

void push(const Run& run, Parts parts, const ProfileSink& sink, Warnings& warnings,
          Library library) {
  for (const RankTrace& trace : run.ranks)
    TraceImporter(run, trace, library).push(parts, sink, warnings);
}

}  // namespace stepwatch::sim

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "export/perfetto/event_stream.h"
#include "sim/simulate.h"

namespace stepwatch::sim {
namespace {

std::string_view description_of(const Group& group, const Metadata& metadata) {
  constexpr auto kByAxis = std::to_array<std::string_view>(
      {"default_pg", "DATA_PARALLEL_GROUP", "TENSOR_MODEL_PARALLEL_GROUP",
       "PIPELINE_MODEL_PARALLEL_GROUP", "EXPERT_MODEL_PARALLEL_GROUP", "MODEL_PARALLEL_GROUP"});
  if (group.axis != Axis::kWorld && !metadata.has_descriptions) return "undefined";
  return kByAxis.at(static_cast<std::size_t>(group.axis));
}

/// PyTorch cuts a long list short.
std::string list_on_kernel(std::span<const Rank> ranks) {
  constexpr std::size_t kLongest = 30;
  if (ranks.size() <= kLongest) return fmt::format("[{}]", fmt::join(ranks, ", "));
  return fmt::format("[{}, ..., {}]", fmt::join(ranks.first(kLongest - 1), ", "), ranks.back());
}

std::string kineto_header(const Run& run, const RankTrace& trace) {
  std::vector<std::string> groups;
  for (const int index : trace.groups) {
    const Group& group = run.groups[index];
    // Some releases of PyTorch list no ranks for the group of all, and a large job needs that.
    constexpr std::size_t kLongestList = 4096;
    const bool is_listed = group.axis != Axis::kWorld || group.members.size() <= kLongestList;
    groups.push_back(fmt::format(
        R"({{"pg_name":"{}","pg_desc":"{}","backend_config":"cuda:nccl","pg_size":{},"ranks":[{}]}})",
        index, description_of(group, run.metadata), group.members.size(),
        fmt::join(std::span(group.members).first(is_listed ? group.members.size() : 0), ",")));
  }
  return fmt::format(
      R"("schemaVersion":1,"distributedInfo":{{"backend":"nccl","rank":{},"world_size":{},)"
      R"("pg_count":{},"pg_config":[{}]}},{}"baseTimeNanoseconds":{},)",
      trace.rank, run.world_size, run.groups.size(), fmt::join(groups, ","),
      trace.host.empty() ? "" : fmt::format(R"("host_name":"{}",)", trace.host), kTimeBase);
}

void add_message(EventStream& events, const Run& run, const Message& message) {
  const Group& group = run.groups[message.group];
  events.text("Collective name", names_of(message.operation).kineto);
  if (run.metadata.has_bytes) {
    events.number("In msg nelems", message.bytes_in / 2)
        .number("Out msg nelems", message.bytes_out / 2)
        .text("dtype", "BFloat16");
  }
  if (run.metadata.has_groups) {
    events.number("Group size", std::ssize(group.members))
        .text("Process Group Name", std::to_string(message.group))
        .text("Process Group Description", description_of(group, run.metadata))
        .text("Process Group Ranks", list_on_kernel(group.members));
  }
  if (run.metadata.has_peers)
    events.number(message.operation == Operation::kSend ? "Dst Rank" : "Src Rank", message.peer);
}

void add_host_events(EventStream& events, const RankTrace& trace) {
  const std::int64_t thread = trace.process();
  events.move_to(trace.process(), 0);
  for (const auto& [name, host] : trace.ranges) events.span("user_annotation", name, thread, host);
  std::int64_t correlation = 0;
  for (const auto& [host, name] : trace.launches)
    events.span("cuda_runtime", name, thread, host).number("correlation", ++correlation);
  for (const Interval wait : trace.host_waits) {
    events.span("cuda_runtime", "cudaStreamSynchronize", thread, wait)
        .number("correlation", ++correlation);
  }
}

void add_device_events(EventStream& events, const Run& run, const RankTrace& trace) {
  const std::int64_t device = trace.rank % kRanksPerHost;
  events.move_to(device, 0);
  for (const TraceTask& task : trace.tasks) {
    events.span(task.is_copy() ? "gpu_memcpy" : "kernel", task.name, task.stream, task.device)
        .number("device", device)
        .number("stream", task.stream)
        .number("correlation", task.launch + 1);
    if (task.message) add_message(events, run, trace.messages[*task.message]);
  }
}

}  // namespace

void write_kineto(const Run& run, const Path& folder) {
  make_folder(folder);
  for (const RankTrace& trace : run.ranks) {
    write_text(folder / fmt::format("rank{}.pt.trace.json", trace.rank), [&](TextSink& sink) {
      EventStream events(sink, kineto_header(run, trace));
      add_host_events(events, trace);
      add_device_events(events, run, trace);
      events.finish();
    });
  }
}

}  // namespace stepwatch::sim

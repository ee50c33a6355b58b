#include "import/trace_json/kineto_events.h"

#include "base/text.h"
#include "model/collective_names.h"

namespace stepwatch::trace_json {
namespace {

bool is_launch_category(std::string_view category) {
  return category.ends_with("_runtime") || category.ends_with("_driver") || category == "Runtime";
}

TaskKind kind_of_kernel(std::string_view name) {
  return is_collective_kernel(name) ? TaskKind::kCommunication : TaskKind::kCompute;
}

/// MTIA files kernels, copies, waits and the envelopes around them under one category.
std::optional<TaskKind> kind_of_mtia_event(std::string_view name) {
  if (starts_with_any(name, {"dma", "Memcpy", "Memset"})) return TaskKind::kCopy;
  if (is_collective_kernel(name)) return TaskKind::kCommunication;
  const bool is_work =
      !contains(name, "Sync") &&
      !starts_with_any(name,
                       {"Stream Wait Event", "event_record", "event_wait", "runFunction", "job_exe",
                        "packet", "pe_exe", "cpum_exe_subgraph", "collective_subgraph_execution"});
  return is_work ? std::optional(TaskKind::kCompute) : std::nullopt;
}

std::optional<TaskKind> kind_of(const TraceEvent& event) {
  const std::string_view category = event.category.text;
  if (is_any_of(category, {"kernel", "Kernel"})) return kind_of_kernel(event.name.text);
  if (is_any_of(category, {"gpu_memcpy", "gpu_memset", "Memcpy", "Memset"})) return TaskKind::kCopy;
  if (category == "mtia_ccp_events") return kind_of_mtia_event(event.name.text);
  return std::nullopt;
}

}  // namespace

void KinetoEvents::add_span(const TraceEvent& event) {
  const auto correlation = event.args.correlation.integer();
  if (is_launch_category(event.category.text)) {
    if (!correlation) return;
    if (const auto host = fields_->interval(event)) {
      calls_.push_back({*correlation, *host, fields_->intern_name(event), fields_->thread(event)});
    }
  } else if (const auto kind = kind_of(event)) {
    if (const auto device = fields_->interval(event)) {
      if (kind == TaskKind::kCommunication) {
        profile_->task_collectives[profile_->tasks.size()] = fields_->collective(event);
      }
      launches_.add_task({.device = *device,
                          .name = fields_->intern_name(event),
                          .kind = *kind,
                          .stream = stream_numbered(event.thread.integer())},
                         correlation);
    }
  }
}

void KinetoEvents::add_memory(const TraceEvent& event) {
  const auto time = parse_microseconds(event.start.text);
  if (!time) return;
  arguments_.load(event);
  const bool is_on_host = arguments_.integer("Device Type") == 0;
  builder_->add_memory({*time, profile_->names.intern("torch"),
                        is_on_host ? std::nullopt : arguments_.integer("Device Id")},
                       arguments_.integer("Total Allocated"),
                       // The host's allocator reserves nothing, and says 0.
                       is_on_host ? std::nullopt : arguments_.integer("Total Reserved"));
}

void KinetoEvents::finish() {
  launches_.seal();
  for (; !calls_.empty(); calls_.pop_front()) {
    const Call& call = calls_.front();
    launches_.offer_innermost(call.correlation, {call.host, call.name, call.thread});
  }
  launches_.link();
}

}  // namespace stepwatch::trace_json

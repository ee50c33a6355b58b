#include "import/trace_json/dialects/kineto.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include "base/text.h"
#include "import/groups.h"
#include "import/json_values.h"

namespace stepwatch::trace_json {
namespace {

bool is_launch_category(std::string_view category) {
  return category.ends_with("_runtime") || category.ends_with("_driver") || category == "Runtime";
}

/// MTIA files kernels, copies, waits and the envelopes around them under one category.
std::optional<TaskKind> kind_of_mtia_event(std::string_view name) {
  if (starts_with_any(name, {"dma", "Memcpy", "Memset"})) return TaskKind::kCopy;
  if (name.starts_with("hccl")) return TaskKind::kCommunication;
  const bool is_work =
      !contains(name, "Sync") &&
      !starts_with_any(name,
                       {"Stream Wait Event", "event_record", "event_wait", "runFunction", "job_exe",
                        "packet", "pe_exe", "cpum_exe_subgraph", "collective_subgraph_execution"});
  return is_work ? std::optional(TaskKind::kCompute) : std::nullopt;
}

std::optional<TaskKind> kind_of(const TraceEvent& event) {
  const std::string_view category = event.category.text;
  if (is_any_of(category, {"kernel", "Kernel"})) return TaskKind::kCompute;
  if (is_any_of(category, {"gpu_memcpy", "gpu_memset", "Memcpy", "Memset"})) return TaskKind::kCopy;
  if (category == "mtia_ccp_events") return kind_of_mtia_event(event.name.text);
  return std::nullopt;
}

/// Some writers have `stream 7` or `GPU 0` for the number.
std::optional<std::int64_t> number_of_id(const Scalar& id) {
  const auto number = id.integer();
  return number ? number : parse_digits(id.text.substr(id.text.rfind(' ') + 1));
}

}  // namespace

bool KinetoDialect::take(const TraceEvent& event) {
  const char phase = event.phase_letter();
  if (phase == 'X') {
    add_span(event);
    return true;
  }
  const bool is_memory = (phase == 'i' || phase == 'I') && event.name.text == "[memory]";
  if (is_memory && parts_.has(Part::kMemory)) add_memory(event);
  return is_memory;
}

void KinetoDialect::take_metadata(std::string_view key, const nlohmann::json& value) {
  Origin& origin = profile_->origin;
  if (key == "distributedInfo") {
    origin.world_size = whole_number_at(value, "world_size");
    if (const auto rank = whole_number_at(value, "rank")) origin.rank = rank;
    may_use_gloo_ = !is_any_of(text_at(value, "backend"), {"nccl", "hccl", "xccl"});
    if (const auto config = value.find("pg_config"); config != value.end())
      add_torch_groups(*config, *profile_);
    return;
  }
  const nlohmann::json member = {{"value", value}};
  if (key == "host_name") origin.host = text_at(member, "value");
  if (key == "baseTimeNanoseconds") {
    origin.time_base = std::min(whole_number_at(member, "value").value_or(0), kMaxTime);
  }
}

void KinetoDialect::add_span(const TraceEvent& event) {
  const std::string_view category = event.category.text;
  if (category == "cpu_op" || category == "Operator") return add_operator(event);
  if (category != "user_annotation") return add_launch_or_task(event);
  if (const auto host = fields_->interval(event)) {
    builder_->add_annotation(
        fields_->name(event), fields_->thread(event), *host,
        event.args.group_name.is_present ? describe_collective(event) : fields_->collective(event));
  }
}

void KinetoDialect::add_operator(const TraceEvent& event) {
  const std::string_view name = event.name.text;
  const OperatorRole role = builder_->role_of(name);
  // One that has no time matters only if it would have been a step or a range.
  const auto host =
      role.is_annotation() || role.is_chosen_range ? fields_->interval(event) : event.interval();
  if (!host) return;
  const ThreadIndex thread = fields_->thread(event);
  const bool needs_values = event.args.values.is_present && find_formula(name) != nullptr;
  builder_->add_operator(role, name, thread, *host, event.args.shapes.text,
                         needs_values ? event.args.values.text : "");
  if (may_use_gloo_ && HostActivity::matters(name)) activity_.add(name, thread, *host);
}

CollectiveId KinetoDialect::describe_collective(const TraceEvent& event) {
  CollectiveId id = fields_->collective(event);
  arguments_.load(event);
  id.bytes =
      bytes_of(std::max(arguments_.integer("In msg nelems"), arguments_.integer("Out msg nelems")),
               arguments_.text("dtype").value_or(""));
  const auto peer = std::max(arguments_.integer("Dst Rank"), arguments_.integer("Src Rank"));
  if (peer >= 0) id.peer = peer;
  if (id.group && known_groups_.insert(*id.group).second) {
    profile_->groups.push_back(
        {*id.group, parse_members(event.args.group_ranks.text),
         role_described(arguments_.text("Process Group Description").value_or(""))});
  }
  return id;
}

void KinetoDialect::add_launch_or_task(const TraceEvent& event) {
  const auto correlation = event.args.correlation.integer();
  if (is_launch_category(event.category.text)) {
    if (!correlation) return;
    if (const auto host = fields_->interval(event)) {
      calls_.add({*correlation, *host, fields_->intern_name(event), fields_->thread(event)});
    }
  } else if (const auto kind = kind_of(event)) {
    if (const auto device = fields_->interval(event)) {
      const TraceEvent::Arguments& args = event.args;
      if (args.collective.is_present || args.group_name.is_present || args.group_ranks.is_present ||
          args.group_size.is_present || args.sequence.is_present) {
        profile_->task_collectives[profile_->tasks.size()] = describe_collective(event);
      }
      launches_.add_task({.device = *device,
                          .name = fields_->intern_name(event),
                          .kind = *kind,
                          .device_id = device_numbered(number_of_id(event.process)),
                          .stream = stream_numbered(number_of_id(event.thread))},
                         correlation);
    }
  }
}

void KinetoDialect::add_memory(const TraceEvent& event) {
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

void KinetoDialect::finish() {
  calls_.link(launches_, *builder_);
  activity_.apply(*profile_);
  profile_->origin.format = "kineto";
}

}  // namespace stepwatch::trace_json

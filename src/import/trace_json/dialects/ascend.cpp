#include "import/trace_json/dialects/ascend.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "import/launch_table.h"
#include "model/collective_names.h"

namespace stepwatch::trace_json {
namespace {

bool is_compute_type(std::string_view task_type) {
  return starts_with_any(task_type, {"AI_", "MIX_", "KERNEL_", "DSA", "DVPP"});
}

bool is_copy(std::string_view name) { return starts_with_any(name, {"MEMCPY", "MEMSET"}); }

}  // namespace

bool AscendDialect::take(const TraceEvent& event) {
  const char phase = event.phase_letter();
  const std::string_view category = event.category.text;
  if (mstx_.take(event)) {
    is_ascend_ = true;
  } else if (phase == 'X' && category.empty()) {
    add_uncategorised_span(event);
  } else if (event.start.is_string && phase == 'X' &&
             (category == "cpu_op" || category == "Operator")) {
    // Only Ascend writes times as strings.
    add_operator(event);
  } else if ((phase == 's' || phase == 'f') && category == "async_npu") {
    add_flow_end(event);
  } else if (phase == 'M' && event.name.text == "process_name") {
    add_process_name(event);
  } else {
    return false;
  }
  return true;
}

void AscendDialect::add_process_name(const TraceEvent& event) {
  const std::string_view name = event.args.name.text;
  std::optional<Layer> layer;
  if (name == "CANN") layer = Layer::kRuntime;
  if (name == "Ascend Hardware") layer = Layer::kHardware;
  if (name == "HCCL" || name == "Communication") layer = Layer::kCommunication;
  if (name == "Overlap Analysis") layer = Layer::kDerived;
  if (is_any_of(ascii_lowercase(name), {"msproftx", "msprof_tx", "mstx"})) layer = Layer::kMstx;
  if (!layer) return;
  layers_[event.process.integer()] = *layer;
  is_ascend_ = true;
}

void AscendDialect::add_uncategorised_span(const TraceEvent& event) {
  // Other hardware tasks are waits, or the parts of a collective that is listed whole elsewhere.
  const Scalar& type = event.args.task_type;
  if (type.is_present && !is_compute_type(type.text) && !is_copy(event.name.text)) return;
  const auto time = fields_->interval(event);
  if (!time) return;
  if (!type.is_present && contains(event.from_arguments, R"("dst rank")")) {
    arguments_.load(event);
    collective_parts_.push_back({{fields_->thread(event), time->start},
                                 {arguments_.integer("src rank"), arguments_.integer("dst rank"),
                                  HcclTasks::is_wait(event.name.text) ? time->length() : 0}});
    if (!event.args.connection.is_present && !is_hcom(event.name.text)) return;
  }
  spans_.push_back({*time, fields_->intern_name(event), fields_->thread(event),
                    event.args.connection.integer(), type.is_present});
}

/// Each is kept, in case a flow shows that it launched something.
void AscendDialect::add_operator(const TraceEvent& event) {
  const auto host = fields_->interval(event);
  if (!host) return;
  is_ascend_ = true;
  const ThreadIndex thread = fields_->thread(event);
  builder_->add_operator(builder_->role_of(event.name.text), event.name.text, thread, *host,
                         event.args.shapes.text, event.args.values.text);
  operators_.add({thread, host->start}, {host->end, fields_->intern_name(event)});
  operator_threads_.try_emplace(builder_->profile().threads[thread].id, thread);
}

void AscendDialect::add_flow_end(const TraceEvent& event) {
  const auto id = event.id.integer();
  const auto time = parse_microseconds(event.start.text);
  if (!id || !time) return;
  const Point point{fields_->thread(event), *time};
  if (event.phase_letter() == 's') {
    flow_starts_.add(*id, point);
  } else {
    flow_ids_.add(point, *id);
  }
}

AscendDialect::Layer AscendDialect::layer_of(const Span& span) const {
  const Profile& profile = builder_->profile();
  const auto named = layers_.find(profile.threads[span.thread].process);
  if (named != layers_.end()) return named->second;
  // A file that was cut short may have lost its process names.
  if (span.has_task_type) return Layer::kHardware;
  if (is_hcom(profile.names[span.name])) return Layer::kCommunication;
  return span.connection ? Layer::kRuntime : Layer::kHost;
}

/// The runtime and MSTX are drawn as processes of their own, but their thread ids are the real
/// ones.
ThreadIndex AscendDialect::real_thread(ThreadIndex drawn) const {
  const auto real = operator_threads_.find(builder_->profile().threads[drawn].id);
  return real != operator_threads_.end() ? real->second : drawn;
}

void AscendDialect::index_runtime_calls() {
  for (const Span& span : spans_) {
    if (layer_of(span) != Layer::kRuntime) continue;
    const ThreadIndex thread = real_thread(span.thread);
    if (span.connection) runtime_calls_.add(*span.connection, {{span.time, span.name, thread}});
    const Blocking blocking = blocking_of(builder_->profile().names[span.name]);
    if (blocking != Blocking::kNone)
      builder_->operators().add_blocking(
          {span.time, span.name, thread, blocking == Blocking::kAllocates});
  }
  runtime_calls_.seal();
}

LaunchIndex AscendDialect::find_launch(const Span& task) {
  Batch& events = builder_->events();
  const std::int64_t* flow = flow_ids_.find({task.thread, task.time.start});
  if (const Point* start = flow != nullptr ? flow_starts_.find(*flow) : nullptr) {
    const auto [thread, time] = *start;
    if (Operator* call = operators_.find(*start)) {
      return add_launch_once(events, call->launch, {{time, call->end}, call->name, thread});
    }
    LaunchIndex unshared = kNoLaunch;
    return add_launch_once(events, unshared, {{time, time}, std::nullopt, thread});
  }
  RuntimeCall* runtime = task.connection ? runtime_calls_.find(*task.connection) : nullptr;
  return runtime != nullptr ? add_launch_once(events, runtime->launch, runtime->call) : kNoLaunch;
}

void AscendDialect::add_task(const Span& span, TaskKind kind) {
  Profile& profile = builder_->profile();
  const Thread& thread = profile.threads[span.thread];
  DeviceTask task{span.time, span.name, find_launch(span), kind};
  if (const RuntimeCall* runtime =
          span.connection ? runtime_calls_.find(*span.connection) : nullptr)
    task.dispatched = runtime->call.host.end;
  // Each device has its own layers, whose process ids end in five bits for it.
  constexpr std::int64_t kDevices = 32;
  if (has_several_devices_) task.device_id = device_numbered(thread.process.value_or(0) % kDevices);
  if (kind != TaskKind::kCommunication) {
    task.stream = stream_numbered(thread.id);
  } else {
    collectives_[{thread.process, thread.id, span.time.start}] = profile.tasks.size();
    if (const std::string_view group = split_hcom(profile.names[span.name]).group; !group.empty())
      profile.task_collectives[profile.tasks.size()].group = profile.names.intern(group);
  }
  profile.tasks.push_back(task);
}

/// A group's collectives are on one thread, and their tasks on those that follow it.
void AscendDialect::link_collective_parts() {
  Profile& profile = builder_->profile();
  HcclTasks tasks;
  for (const auto& [start, task] : collective_parts_) {
    const Thread& plane = profile.threads[start.first];
    auto after = collectives_.upper_bound({plane.process, plane.id, kMaxTime});
    if (after == collectives_.begin()) continue;
    after = collectives_.upper_bound(
        {plane.process, std::get<1>(std::prev(after)->first), start.second});
    if (after == collectives_.begin()) continue;
    const auto& [key, collective] = *std::prev(after);
    if (std::get<0>(key) == plane.process &&
        profile.tasks[collective].device.contains(start.second))
      tasks.add(collective, task);
  }
  tasks.apply(profile, profile.origin.rank ? profile.origin.rank : named_rank_,
              [](std::string_view) { return std::vector<Rank>(); });
}

void AscendDialect::finish() {
  operators_.seal();
  flow_starts_.seal();
  flow_ids_.seal();
  has_several_devices_ = std::ranges::count(layers_ | std::views::values, Layer::kHardware) > 1;
  index_runtime_calls();
  Profile& profile = builder_->profile();
  if (is_ascend_) {
    profile.origin.format = "ascend-json";
    profile.origin.platform = "Ascend";
  }
  for (const Span& span : spans_) {
    if (layer_of(span) == Layer::kMstx) mstx_.add(span.name, span.thread, span.time);
  }
  mstx_.seal();
  for (const Span& span : spans_) {
    const std::string_view name = profile.names[span.name];
    const Layer layer = layer_of(span);
    if (layer == Layer::kHost && !is_ascend_) {
      // PyTorch's legacy profiler gives its operators no category.
      builder_->add_operator(builder_->role_of(name), name, span.thread, span.time);
    } else if (layer == Layer::kHardware && !is_hcom(name)) {
      if (span.has_task_type || !mstx_.take_device_span(span.name, span.thread, span.time))
        add_task(span, is_copy(name) ? TaskKind::kCopy : TaskKind::kCompute);
    } else if (layer == Layer::kCommunication && (span.connection || is_hcom(name))) {
      add_task(span, TaskKind::kCommunication);
    }
  }
  link_collective_parts();
  mstx_.finish([this](ThreadIndex drawn) { return real_thread(drawn); });
}

}  // namespace stepwatch::trace_json

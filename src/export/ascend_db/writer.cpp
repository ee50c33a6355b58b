#include "export/ascend_db/writer.h"

#include <fmt/format.h>

#include <functional>
#include <utility>

#include "analysis/ranges/device_time.h"
#include "export/ascend_db/adapt.h"
#include "export/ascend_db/tables.h"
#include "format/ascend_schema.h"
#include "model/collective_names.h"
#include "model/mark_pairs.h"

namespace stepwatch::ascend_db {
namespace {

using ascend::kUnset;
using Integer = std::int64_t;

constexpr Integer kDevice = 0;
constexpr Integer kZero = 0;

void describe_rank(Tables& tables, Rank rank, const std::string& host) {
  using namespace std::string_view_literals;
  tables.add(kRanks, {rank, kDevice});
  if (!host.empty()) tables.add(kHost, {std::to_string(std::hash<std::string>()(host) >> 1), host});
  tables.add(kMetadata, {"SCHEMA_VERSION"sv, "1.0.0"sv});
  tables.add(kMetadata, {"SCHEMA_VERSION_MAJOR"sv, "1"sv});
  tables.add(kMetadata, {"SCHEMA_VERSION_MINOR"sv, "0"sv});
  tables.add(kMetadata, {"SCHEMA_VERSION_MICRO"sv, "0"sv});
  tables.add(kEventTypes, {ascend::kMarker, "marker"sv});
  tables.add(kEventTypes, {ascend::kPushPop, "push/pop"sv});
  tables.add(kEventTypes, {ascend::kStartEnd, "start/end"sv});
  tables.add(kEventTypes, {ascend::kMarkerEx, "marker_ex"sv});
  tables.add(kApiTypes, {ascend::kApiRuntime, "runtime"sv});
  tables.add(kApiTypes, {ascend::kApiOperator, "op"sv});
  tables.add(kApiTypes, {ascend::kApiMstx, "mstx"sv});
  // msprof-analyze gives up on a job in which one rank lacks these.
  tables.create(kEvents);
  tables.create(kStrings);
}

class CaptureWriter final : public EventSink {
 public:
  /// Messages call the file `name`.
  CaptureWriter(Profile& profile, const Path& file, const Path& name, Ids& ids,
                std::function<void()> on_unlinked)
      : profile_(&profile),
        tables_(file, name),
        ids_(&ids),
        on_unlinked_(std::move(on_unlinked)),
        first_call_(ids.calls),
        launched_(profile, StepIndex(profile.steps)),
        has_tasks_(!profile.tasks.empty()),
        made_up_launches_(number_collectives(profile)) {}

  Tables& tables() { return tables_; }

  void add(Batch& batch) override {
    const bool is_first = std::exchange(is_first_batch_, false);
    if (is_first) add_steps();
    for (const Range& range : batch.ranges) add_range(range);
    if (is_first) add_open_ranges();
    for (const Mark& mark : batch.marks) add_mark(mark);
    for (const Launch& launch : batch.launches) add_launch(launch);
    if (is_first) add_tasks();
  }

  void finish() override {
    if (extent_) tables_.add(kSession, {extent_->start, extent_->end});
    tables_.commit();
    if (ids_->tasks > 0 && has_ranges_ && !has_device_ranges_) on_unlinked_();
  }

 private:
  void add_steps() {
    for (const Step& step : profile_->steps)
      tables_.add(kSteps, {step.id, at(step.host.start), at(step.host.end)});
  }

  void add_open_ranges() {
    for (const OpenRange& range : profile_->open_ranges)
      add_event(range.label, ascend::kStartEnd, range.start, {});
  }

  Nanos at(Nanos time) {
    time = saturating_add(time, profile_->origin.time_base);
    extent_ = hull(extent_, {time, time});
    return time;
  }

  Integer string(NameId name) {
    if (index_of(name) >= strings_.size()) strings_.resize(profile_->names.size(), -1);
    Integer& id = strings_[index_of(name)];
    if (id < 0) tables_.add(kStrings, {id = ids_->strings++, profile_->names[name]});
    return id;
  }
  Integer string(std::string_view text) { return string(profile_->names.intern(text)); }
  Integer name_of(const Launch& launch) {
    return launch.name ? string(*launch.name) : string("launch");
  }

  Integer global_thread(ThreadIndex index) const {
    const Thread& thread = profile_->threads[index];
    // Threads without a number get ones that Linux never gives.
    return ascend::global_thread(thread.process.value_or(0),
                                 thread.id.value_or(Integer{1} << 30 | index));
  }

  /// Returns the event's connection id.
  Integer add_event(const Label& label, Integer type, Nanos start, std::optional<Nanos> end) {
    if (ascend::kNoMstxConnection + ++ids_->annotations == kUnset) ++ids_->annotations;
    const Integer connection = ascend::kNoMstxConnection + ids_->annotations;
    const Integer thread = global_thread(label.thread);
    tables_.add(kEvents, {at(start), end ? Cell(at(*end)) : Cell(), type, kUnset, kUnset,
                          string(label.name), thread, thread, string(label.domain), connection});
    return connection;
  }

  /// Of stream markers only the distance is known, so they are put at the range's start.
  void add_range(const Range& range) {
    const auto launched =
        has_tasks_ ? launched_.launched_in(range.label.thread, range.host) : std::nullopt;
    std::optional<Interval> on_device = launched ? std::optional(launched->extent) : std::nullopt;
    const Integer connection =
        add_event(range.label, ascend::kStartEnd, range.host.start, range.host.end);
    if (range.marker_ns) {
      const Nanos start = on_device ? on_device->start : range.host.start;
      on_device = {start, saturating_add(start, *range.marker_ns)};
    }
    has_ranges_ = true;
    has_device_ranges_ |= on_device.has_value();
    if (on_device) add_task(*on_device, connection, "MsTx", kNoStream);
  }

  void add_mark(const Mark& mark) {
    const Integer connection = add_event(mark.label, ascend::kMarkerEx, mark.host, mark.host);
    if (mark.device) add_task({*mark.device, *mark.device}, connection, "MsTx", kNoStream);
    // Older versions of mstx_sum fail without this call. Between a pair it would make up a time.
    if (!mark.framework && is_pair_half(profile_->names[mark.label.name])) return;
    const Nanos time = mark.framework.value_or(mark.host);
    tables_.add(kConnections, {ids_->annotations, connection});
    add_framework_call({time, time}, mark.label.thread, ids_->annotations, string("mstx_mark_op"),
                       ascend::kApiMstx);
  }

  void add_framework_call(Interval time, ThreadIndex thread, Cell link, Integer name,
                          Integer type) {
    tables_.add(kFrameworkCalls, {at(time.start), at(time.end), global_thread(thread), link, name,
                                  Null(), Null(), Null(), Null(), Null(), type});
  }

  /// Returns the task's id.
  Integer add_task(Interval time, Integer connection, std::string_view type, std::int32_t stream) {
    const Integer id = ids_->tasks++;
    const Integer process = profile_->threads.empty() ? 0 : ascend::process_of(global_thread(0));
    tables_.add(kTasks, {at(time.start), at(time.end), kDevice, connection, id, process,
                         string(type), kUnset, stream != kNoStream ? stream : kUnset, id, kUnset});
    return id;
  }

  /// Tasks are linked to calls of the runtime, so any other launch is the framework's.
  void add_launch(const Launch& launch) {
    if (launch.site == kNoLaunch) {
      return add_framework_call(launch.host, launch.thread, Null(), name_of(launch),
                                ascend::kApiOperator);
    }
    tables_.add(kRuntimeCalls, {at(launch.host.start), at(launch.host.end), ascend::kApiRuntime,
                                global_thread(launch.thread), ids_->calls++, name_of(launch)});
  }

  void add_tasks() {
    for (const Launch& launch : made_up_launches_) add_launch(launch);
    for (std::size_t i = 0; i < profile_->tasks.size(); ++i) {
      const DeviceTask& task = profile_->tasks[i];
      const Integer connection = task.launch != kNoLaunch ? first_call_ + task.launch : kUnset;
      if (task.kind == TaskKind::kCommunication && !task.is_auxiliary) {
        add_collective(task, connection, profile_->task_collectives[i]);
      } else if (task.kind == TaskKind::kCopy) {
        const bool is_set = profile_->names[task.name].starts_with("Memset");
        add_task(task.device, connection, is_set ? "MEMSET_ASYNC" : "MEMCPY_ASYNC", task.stream);
      } else {
        add_kernel(task, connection);
      }
    }
  }

  void add_kernel(const DeviceTask& task, Integer connection) {
    const Integer id = add_task(task.device, connection, "KERNEL_AICORE", task.stream);
    const Integer name = string(task.name);
    const Integer unknown = string("N/A");
    tables_.add(kKernels, {name, id, Null(), Null(), string("AI_CORE"), name, unknown, unknown,
                           unknown, unknown, unknown, unknown, unknown});
  }

  void add_collective(const DeviceTask& task, Integer connection, const CollectiveId& id) {
    const Integer type = id.operation ? string(*id.operation)
                                      : string(split_hcom(profile_->names[task.name]).operation);
    tables_.add(kCollectives, {string(task.name), at(task.device.start), at(task.device.end),
                               connection, id.group ? string(*id.group) : string("default"),
                               ++ids_->collectives, kZero, kZero, Null(), Null(), Null(), type});
  }

  Profile* profile_;
  Tables tables_;
  Ids* ids_;
  std::function<void()> on_unlinked_;
  Integer first_call_;
  // These two leave out the tasks that number_collectives makes up.
  LaunchedTasks launched_;
  bool has_tasks_;
  std::vector<Launch> made_up_launches_;
  bool is_first_batch_ = true;
  /// By NameId. Negative for those that have not been written.
  std::vector<Integer> strings_;
  std::optional<Interval> extent_;
  bool has_ranges_ = false;
  bool has_device_ranges_ = false;
};

}  // namespace

std::unique_ptr<EventSink> Writer::add(Profile& profile, Rank rank,
                                       std::function<void()> on_unlinked) {
  // msprof-analyze takes the third field from the end for the time of the capture.
  const Path folder = fmt::format("rank{}_0_ascend_pt", rank);
  const Path file =
      folder / "ASCEND_PROFILER_OUTPUT" / fmt::format("ascend_pytorch_profiler_{}.db", rank);
  const Path& root = folder_.temporary();
  const auto [ids, is_first] = ids_.try_emplace(rank);
  if (is_first) {
    make_folder(root / file.parent_path());
    write_text(root / folder / fmt::format("profiler_info_{}.json", rank),
               [&](TextSink& sink) { sink.write(fmt::format("{{\"rank_id\": {}}}\n", rank)); });
    write_text(root / file, [](TextSink&) {});
  }
  auto capture = std::make_unique<CaptureWriter>(profile, root / file, name_ / file, ids->second,
                                                 std::move(on_unlinked));
  if (is_first) describe_rank(capture->tables(), rank, profile.origin.host);
  return capture;
}

}  // namespace stepwatch::ascend_db

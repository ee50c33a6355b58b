#include "export/ascend_db/writer.h"

#include <fmt/format.h>

#include <functional>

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

class Capture {
 public:
  Capture(Profile& profile, Tables& tables, Ids& ids)
      : profile_(&profile), tables_(&tables), ids_(&ids) {}

  void write(std::span<const std::optional<Interval>> on_device) {
    for (const Step& step : profile_->steps)
      tables_->add(kSteps, {step.id, at(step.host.start), at(step.host.end)});
    for (std::size_t i = 0; i < on_device.size(); ++i) add_range(profile_->ranges[i], on_device[i]);
    for (const OpenRange& range : profile_->open_ranges)
      add_event(range.label, ascend::kStartEnd, range.start, {});
    for (const Mark& mark : profile_->marks) add_mark(mark);
    add_tasks();
    profile_->read_bulk([&](const Batch& batch) {
      for (const NestedRange& nested : batch.ranges) add_range(nested.range, std::nullopt);
      for (const Mark& mark : batch.marks) add_mark(mark);
      for (const Launch& launch : batch.launches) {
        add_framework_call(launch.host, launch.thread, Null(), name_of(launch),
                           ascend::kApiOperator);
      }
    });
    if (extent_) tables_->add(kSession, {extent_->start, extent_->end});
  }

  bool has_only_host_ranges() const { return has_ranges_ && !has_device_ranges_; }

 private:
  Nanos at(Nanos time) {
    time = saturating_add(time, profile_->origin.time_base);
    extent_ = hull(extent_, {time, time});
    return time;
  }

  Integer string(NameId name) {
    if (index_of(name) >= strings_.size()) strings_.resize(profile_->names.size(), -1);
    Integer& id = strings_[index_of(name)];
    if (id < 0) tables_->add(kStrings, {id = ids_->strings++, profile_->names[name]});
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
    tables_->add(kEvents, {at(start), end ? Cell(at(*end)) : Cell(), type, kUnset, kUnset,
                           string(label.name), thread, thread, string(label.domain), connection});
    return connection;
  }

  /// Of stream markers only the distance is known, so they are put at the range's start.
  void add_range(const Range& range, std::optional<Interval> on_device) {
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
    if (mark.device && !profile_->bulk)
      add_task({*mark.device, *mark.device}, connection, "MsTx", kNoStream);
    // Older versions of mstx_sum fail without this call. Between a pair it would make up a time.
    if (!mark.framework && is_pair_half(profile_->names[mark.label.name])) return;
    const Nanos time = mark.framework.value_or(mark.host);
    tables_->add(kConnections, {ids_->annotations, connection});
    add_framework_call({time, time}, mark.label.thread, ids_->annotations, string("mstx_mark_op"),
                       ascend::kApiMstx);
  }

  void add_framework_call(Interval time, ThreadIndex thread, Cell link, Integer name,
                          Integer type) {
    tables_->add(kFrameworkCalls, {at(time.start), at(time.end), global_thread(thread), link, name,
                                   Null(), Null(), Null(), Null(), Null(), type});
  }

  /// Returns the task's id.
  Integer add_task(Interval time, Integer connection, std::string_view type, std::int32_t stream) {
    const Integer id = ids_->tasks++;
    const Integer process = profile_->threads.empty() ? 0 : ascend::process_of(global_thread(0));
    tables_->add(kTasks, {at(time.start), at(time.end), kDevice, connection, id, process,
                          string(type), kUnset, stream != kNoStream ? stream : kUnset, id, kUnset});
    return id;
  }

  void add_tasks() {
    const Integer first_call = ids_->calls;
    for (const Launch& launch : profile_->launches) {
      tables_->add(kRuntimeCalls, {at(launch.host.start), at(launch.host.end), ascend::kApiRuntime,
                                   global_thread(launch.thread), ids_->calls++, name_of(launch)});
    }
    for (std::size_t i = 0; i < profile_->tasks.size(); ++i) {
      const DeviceTask& task = profile_->tasks[i];
      const Integer connection = task.launch != kNoLaunch ? first_call + task.launch : kUnset;
      if (task.kind == TaskKind::kCommunication) {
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
    tables_->add(kKernels, {name, id, Null(), Null(), string("AI_CORE"), name, unknown, unknown,
                            unknown, unknown, unknown, unknown, unknown});
  }

  void add_collective(const DeviceTask& task, Integer connection, const CollectiveId& id) {
    const Integer type = id.operation ? string(*id.operation)
                                      : string(split_hcom(profile_->names[task.name]).operation);
    tables_->add(kCollectives, {string(task.name), at(task.device.start), at(task.device.end),
                                connection, id.group ? string(*id.group) : string("default"),
                                ++ids_->collectives, kZero, kZero, Null(), Null(), Null(), type});
  }

  Profile* profile_;
  Tables* tables_;
  Ids* ids_;
  /// By NameId. Negative for those that have not been written.
  std::vector<Integer> strings_;
  std::optional<Interval> extent_;
  bool has_ranges_ = false;
  bool has_device_ranges_ = false;
};

}  // namespace

bool Writer::add(Profile& profile, Rank rank, std::span<const std::optional<Interval>> on_device) {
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
  Tables tables(root / file, name_ / file);
  if (is_first) describe_rank(tables, rank, profile.origin.host);
  Capture capture(profile, tables, ids->second);
  capture.write(on_device);
  tables.commit();
  return ids->second.tasks == 0 || !capture.has_only_host_ranges();
}

}  // namespace stepwatch::ascend_db

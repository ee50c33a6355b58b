#include "export/perfetto/writer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cassert>
#include <nlohmann/json.hpp>
#include <utility>

#include <functional>
#include "analysis/memory/memory_levels.h"
#include "base/interval_set.h"
#include "format/timeline.h"

namespace stepwatch {
namespace {

using Kind = Tracks::Kind;

std::string header(std::span<const ClockOffset> clocks, bool lost_input) {
  nlohmann::ordered_json listed = nlohmann::ordered_json::array();
  for (const auto& [host, ranks, ahead, collectives, scatter] : clocks) {
    auto& clock = listed.emplace_back(nlohmann::ordered_json{{"host", nullptr},
                                                             {"ranks", ranks},
                                                             {"ahead_ns", nullptr},
                                                             {"collectives", collectives},
                                                             {"scatter_ns", nullptr}});
    if (!host.empty()) clock["host"] = host;
    if (ahead) clock["ahead_ns"] = *ahead;
    if (collectives > 0) clock["scatter_ns"] = scatter;
  }
  const nlohmann::ordered_json all = {
      {"timeline", timeline::kVersion}, {"lost_input", lost_input}, {"clocks", listed}};
  return fmt::format("\"{}\":{},", timeline::kHeaderKey,
                     all.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace));
}

/// The order in which spans need the fewest lanes.
auto by_end(Interval time) { return std::pair(time.end, -time.start); }

template <class Item>
std::vector<const Item*> sorted_by_end(const std::vector<Item>& items, Interval Item::* time) {
  std::vector<const Item*> sorted;
  for (const Item& item : items) sorted.push_back(&item);
  std::ranges::stable_sort(sorted, {}, [&](const Item* item) { return by_end(item->*time); });
  return sorted;
}

Tracks::Key track_of(const Step& step) {
  return {Kind::kSteps, step.thread ? std::int64_t{*step.thread} : -1};
}

}  // namespace

TimelineWriter::TimelineWriter(TextSink& sink, std::span<const ClockOffset> clocks, bool lost_input)
    : events_(sink, header(clocks, lost_input)), tracks_(events_) {}

class TimelineWriter::Sink final : public EventSink {
 public:
  Sink(TimelineWriter& writer, const Profile& profile, const Selection& steps)
      : writer_(&writer),
        memory_(profile, StepFilter(profile.steps, steps),
                std::bind_front(&TimelineWriter::add_level, &writer)) {}

  void add(Batch& batch) override {
    writer_->add(batch);
    memory_.add(batch.memory);
  }
  void finish() override { memory_.finish(); }

 private:
  TimelineWriter* writer_;
  MemoryLevels memory_;
};

std::unique_ptr<EventSink> TimelineWriter::add_profile(const Profile& profile, Rank rank,
                                                       Nanos zero, const Selection& steps) {
  begin(profile, rank, zero);
  return std::make_unique<Sink>(*this, profile, steps);
}

void TimelineWriter::begin(const Profile& profile, Rank rank, Nanos zero) {
  profile_ = &profile;
  const Origin& origin = profile.origin;
  const bool has_host = !origin.host.empty();
  const Nanos shift = saturating_add(origin.time_base, -zero);
  events_.move_to(rank, shift);
  tracks_.begin(profile, rank);
  events_.metadata("process_name", 0)
      .text("name", fmt::format("rank {}{}{}", rank, has_host ? " on " : "", origin.host))
      .number("rank", rank)
      .number("world_size", origin.world_size)
      .number("stage", origin.stage)
      .flag("untimed_waits", origin.has_untimed_waits)
      .text("host", has_host ? std::optional<std::string_view>(origin.host) : std::nullopt)
      // As text, since a double cannot hold it.
      .text("zero_ns", std::to_string(zero));
  if (profile.is_extent_stated && profile.steps.empty()) {
    const Interval extent = profile.extent.value_or(Interval{});
    events_.number("first_ns", saturating_add(extent.start, shift))
        .number("length_ns", extent.length());
  }
  events_.metadata("process_sort_index", 0).number("sort_index", rank);

  add_groups();
  add_steps();
  add_recoveries();
  launch_tracks_.resize(profile.launch_sites.size());
  is_first_batch_ = true;
}

void TimelineWriter::add(const Batch& batch) {
  add_host_spans(batch);
  add_marks(batch.marks);
  // The arrow to a task starts on its launch's track, which is known only now.
  if (!std::exchange(is_first_batch_, false)) return;
  add_open_ranges();
  add_host_collectives();
  add_host_waits();
  add_blocking_calls();
  add_tasks();
  add_lost_launches();
}

void TimelineWriter::add_level(const MemoryEvent& level) {
  const std::string counter = fmt::format(
      "{}{}{}", name(level.domain), level.is_heap ? timeline::kReserved : timeline::kInUse,
      level.device ? fmt::format("device {}", *level.device) : "host");
  events_.instant('C', timeline::kMemory, counter, 0, level.time).number("bytes", level.bytes);
}

void TimelineWriter::add_steps() {
  for (const Step* step : sorted_by_end(profile_->steps, &Step::host)) {
    const std::int64_t track = tracks_.for_span(track_of(*step), step->host);
    events_.span(timeline::kStep, fmt::format("step {}", step->id), track, step->host)
        .number("step", step->id)
        .flag("unfinished", !step->is_finished)
        .flag("range", step->is_range)
        .flag("captures_graph", step->captures_graph)
        .flag("lacks_waits", step->lacks_waits);
    if (step->device_end) events_.number("device_end_ns", *step->device_end - step->host.start);
    const auto& [cpu, run_queue, input, megahertz, celsius, throttles] = step->vitals;
    events_.number("cpu_ns", cpu).number("run_queue_ns", run_queue).number("input", input);
    events_.number("clock_mhz", megahertz)
        .number("celsius", celsius)
        .number("throttles", throttles);
  }
}

/// A recovery knows only its step. One whose step has been dropped goes to the nearest.
void TimelineWriter::add_recoveries() {
  if (profile_->steps.empty()) return;
  for (const Recovery& one : profile_->recoveries) {
    const Step& step = *std::ranges::min_element(profile_->steps, {}, [&](const Step& other) {
      return std::abs(static_cast<double>(other.id) - static_cast<double>(one.step));
    });
    const std::int64_t track = tracks_.for_instant(track_of(step));
    events_.instant('i', timeline::kRecovery, one.cause, track, step.host.start)
        .number("number", one.number)
        .number("step", one.step)
        .number("rank", one.rank)
        .text("cause", one.cause)
        .text("outcome", one.outcome)
        .text("reason", one.reason)
        .number("cost_ns", one.cost)
        .number("bytes", one.bytes);
  }
}

void TimelineWriter::add_host_spans(const Batch& batch) {
  std::vector<HostSpan> spans;
  for (const Launch& launch : batch.launches)
    spans.push_back({launch.thread, launch.host, nullptr, &launch});
  for (const Range& range : batch.ranges) spans.push_back({range.label.thread, range.host, &range});
  // Of two with equal bounds, the inner has to come first.
  if (!batch.is_inner_first) {
    const auto first_range = spans.begin() + std::ssize(batch.launches);
    std::reverse(spans.begin(), first_range);
    std::reverse(first_range, spans.end());
  }
  std::ranges::stable_sort(
      spans, {}, [](const HostSpan& span) { return std::pair(span.thread, by_end(span.time)); });
  for (const auto& [thread, time, range, launch] : spans) {
    const std::int64_t track = tracks_.for_span({Kind::kThread, thread}, time);
    if (range != nullptr) {
      events_.span(timeline::kRange, name(range->label.name), track, time)
          .number("framework_ns", range->framework_ns)
          .number("device_ns", range->marker_ns);
      add_domain(range->label);
      continue;
    }
    add_launch(*launch, track);
    if (launch->site == kNoLaunch) continue;
    assert(is_first_batch_);
    events_.number("correlation", launch->site + std::int64_t{1});
    launch_tracks_[launch->site] = track;
  }
}

void TimelineWriter::add_launch(const Launch& launch, std::int64_t track) {
  events_.span(timeline::kLaunch, launch.name ? name(*launch.name) : "launch", track, launch.host)
      .flag("unnamed", !launch.name);
  if (launch.details == kNoDetails) return;
  const auto& [op_type, task_type, blocks, tensors] = profile_->launch_details[launch.details];
  events_.text("tensors", tensors).number("blocks", blocks);
  if (!op_type.empty()) events_.text("op_type", op_type);
  if (!task_type.empty()) events_.text("task_type", task_type);
}

void TimelineWriter::add_marks(std::span<const Mark> marks) {
  for (const Mark& mark : marks) {
    const std::int64_t track = tracks_.for_instant({Kind::kThread, mark.label.thread});
    events_.instant('i', timeline::kMark, name(mark.label.name), track, mark.host);
    add_domain(mark.label);
  }
}

void TimelineWriter::add_open_ranges() {
  for (const OpenRange& range : profile_->open_ranges) {
    const std::int64_t track = tracks_.for_instant({Kind::kUnended, range.label.thread});
    events_.instant('B', timeline::kRange, name(range.label.name), track, range.start);
    add_domain(range.label);
  }
}

void TimelineWriter::add_host_collectives() {
  for (const HostCollective* one :
       sorted_by_end(profile_->host_collectives, &HostCollective::host)) {
    const std::int64_t track = tracks_.for_span({Kind::kCollectives, one->thread}, one->host);
    events_.span(timeline::kCollective, name(one->name), track, one->host);
    add_collective_id(one->id);
    events_.flag("only_length", one->has_only_length);
    if (one->tracking) add_tracking(*one->tracking, one->host.start);
  }
}

void TimelineWriter::add_tracking(const Tracking& tracking, Nanos start) {
  events_.text("end", timeline::kEnds.at(static_cast<std::size_t>(tracking.end)))
      .number("call_after_ns", tracking.call.start - start)
      .number("call_ns", tracking.call.length())
      .flag("on_stream", tracking.is_on_stream);
  if (const auto blocked = tracking.blocked)
    events_.number("blocked_after_ns", blocked->start - start)
        .number("blocked_ns", blocked->length());
}

void TimelineWriter::add_groups() {
  for (const auto& [group, members, role] : profile_->groups) {
    events_.metadata(timeline::kGroup, 0)
        .text("group", name(group))
        .text("ranks", fmt::format("[{}]", fmt::join(members, ",")));
    if (role) events_.text("role", timeline::kRoles.at(static_cast<std::size_t>(*role)));
  }
}

void TimelineWriter::add_host_waits() {
  const IntervalSet waits(profile_->host_waits);
  for (const Interval time : waits.pieces())
    events_.span(timeline::kWait, "host waits", tracks_.for_span({Kind::kWaits}, time), time);
}

void TimelineWriter::add_blocking_calls() {
  for (const BlockingCall* call : sorted_by_end(profile_->blocking_calls, &BlockingCall::host)) {
    const std::int64_t track = tracks_.for_span({Kind::kBlocking, call->thread}, call->host);
    events_.span(timeline::kBlocking, name(call->name), track, call->host)
        .flag("allocates", call->allocates);
  }
}

void TimelineWriter::add_operator(CallIndex index) {
  const auto& [operator_name, shapes, flops] = profile_->operator_calls[index];
  events_.text("operator", name(operator_name)).number("call", std::int64_t{index});
  if (shapes) events_.text("shapes", name(*shapes));
  if (flops) events_.number("flops", flops->count).flag("flops_at_most", flops->is_upper_bound);
}

void TimelineWriter::add_lost_launches() {
  for (const auto& [launch, is_graph, is_collective] : profile_->lost_launches) {
    const std::int64_t track = tracks_.for_instant({Kind::kThread, launch.thread});
    events_.instant('i', timeline::kLostLaunch, "launch whose task was lost", track, launch.time)
        .flag("graph", is_graph)
        .flag("collective", is_collective);
  }
}

void TimelineWriter::add_tasks() {
  for (const DeviceTask* task : sorted_by_end(profile_->tasks, &DeviceTask::device)) {
    const bool has_stream = task->stream != kNoStream;
    const bool is_apart = task->kind == TaskKind::kCommunication && !has_stream;
    const std::int64_t track = tracks_.for_span(
        {is_apart ? Kind::kCommunication : Kind::kStream, task->stream}, task->device);
    events_.span(timeline::kTasks.at(static_cast<std::size_t>(task->kind)), name(task->name), track,
                 task->device);
    if (has_stream) events_.number("stream", task->stream);
    if (task->device_id != kNoDevice) events_.number("device", task->device_id);
    events_.flag("auxiliary", task->is_auxiliary);
    if (task->call != kNoCall) add_operator(task->call);
    if (task->dispatched != -kMaxTime)
      events_.number("dispatched_ns", task->dispatched - task->device.start);
    const auto collective = profile_->task_collectives.find(task - profile_->tasks.data());
    if (collective != profile_->task_collectives.end()) add_collective_id(collective->second);
    if (task->launch == kNoLaunch) continue;
    events_.number("correlation", task->launch + std::int64_t{1});
    events_.arrow(launch_tracks_[task->launch], profile_->launch_sites[task->launch].time, track,
                  task->device.start);
  }
}

void TimelineWriter::add_domain(const Label& label) {
  if (name(label.domain) != "default") events_.text("domain", name(label.domain));
}

void TimelineWriter::add_collective_id(const CollectiveId& id) {
  if (id.operation) events_.text("operation", name(*id.operation));
  if (id.group) events_.text("group", name(*id.group));
  events_.number("group_size", id.group_size).number("sequence", id.sequence);
  events_.number("bytes", id.bytes).number("peer", id.peer);
  events_.number("wait_ns", id.wait.length).number("awaited_rank", id.wait.peer);
  if (id.wait.least_members > 0) events_.number("least_members", id.wait.least_members);
}

}  // namespace stepwatch

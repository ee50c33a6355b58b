#include "import/trace_json/timeline_reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "format/timeline.h"
#include "import/groups.h"
#include "import/json_values.h"

namespace stepwatch::trace_json {

TimelineReader::TimelineReader(Path path, const nlohmann::json& header, const ReadRequest& request,
                               const ProfileSink& sink, Warnings& warnings)
    : path_(std::move(path)), request_(&request), sink_(&sink), warnings_(&warnings) {
  if (whole_number_at(header, "timeline") != timeline::kVersion) {
    throw Error(path_, fmt::format("a timeline of version {}, which needs a later stepwatch",
                                   text_at(header, "timeline")));
  }
  if (header.contains("lost_input") && header["lost_input"] == true) {
    warnings.add(Problem::kCutShort, "some of what it was exported from could not be read");
  }
}

void TimelineReader::add(const TraceEvent& event) {
  const char phase = event.phase_letter();
  if (phase == 'M' && event.name.text == "process_name") return begin_section(event);
  if (!process_ || event.process.integer() != process_) {
    throw Error(path_, "the events of this export are no longer in the order of their ranks");
  }
  if (!section_ || phase == 's' || phase == 'f') return;
  arguments_.load(event);
  if (phase == 'X') {
    add_span(event, *section_);
  } else if (phase != 'M') {
    add_instant(event, *section_);
  } else if (event.name.text == "thread_name") {
    add_track(event, *section_);
  } else if (event.name.text == timeline::kGroup) {
    add_group(section_->builder.profile());
  }
}

void TimelineReader::finish() {
  if (!section_) return;

  const std::unique_ptr<Section> section = std::move(section_);
  // Of two ranges with equal bounds, the inner was written first.
  std::ranges::reverse(section->builder.events().ranges);
  section->builder.finish_export();
  section->builder.push(request_->parts, *sink_, *warnings_);
}

void TimelineReader::begin_section(const TraceEvent& event) {
  finish();
  arguments_.load(event);
  process_ = event.process.integer();
  const auto rank = arguments_.integer("rank");
  if (!rank || *rank < 0) throw Error(path_, "a process of this export has no rank");
  const std::uint32_t part = sections_++;
  if (!request_->wants_rank(*rank)) return;
  const auto world_size = arguments_.integer("world_size");
  const Nanos base = parse_integer(arguments_.text("zero_ns").value_or("")).value_or(0);
  section_ = std::make_unique<Section>(request_->choices, *warnings_);
  Profile& profile = section_->builder.profile();
  profile.origin = {.format = "stepwatch-timeline",
                    .rank = rank,
                    .world_size = world_size >= 0 ? world_size : std::nullopt,
                    .host = std::string(arguments_.text("host").value_or("")),
                    .time_base = std::clamp(base, -kMaxTime, kMaxTime),
                    .part = part,
                    .stage = arguments_.integer("stage"),
                    .has_untimed_waits = arguments_.is_true("untimed_waits")};
  // A recording without steps lasts from its first event to its last, even if those are not shown.
  const auto first = arguments_.integer("first_ns");
  const auto length = duration("length_ns");
  if (first && length && is_valid_time(*first) && is_valid_time(*first + *length)) {
    profile.extent = {*first, *first + *length};
    profile.is_extent_stated = true;
  }
}

void TimelineReader::add_track(const TraceEvent& event, Section& section) {
  const auto track = event.thread.integer();
  const auto thread = arguments_.integer("thread");
  if (!track || !thread) return;
  const auto [entry, is_new] = section.threads.try_emplace(*thread);
  if (is_new) {
    entry->second = section.builder.add_thread(
        {arguments_.integer("process"), arguments_.integer("id"), arguments_.is_true("autograd")});
  }
  section.tracks[*track] = entry->second;
}

void TimelineReader::add_span(const TraceEvent& event, Section& section) {
  const auto time = section.fields.interval(event);
  if (!time) return;
  Profile& profile = section.builder.profile();
  const std::string_view category = event.category.text;
  const auto* kind = std::ranges::find(timeline::kTasks, category);
  if (category == timeline::kRange) {
    section.builder.events().ranges.push_back({.label = label_of(event, section),
                                               .host = *time,
                                               .framework_ns = duration("framework_ns"),
                                               .marker_ns = duration("device_ns")});
  } else if (category == timeline::kLaunch) {
    add_launch(event, *time, section);
  } else if (category == timeline::kWait) {
    profile.host_waits.push_back(*time);
  } else if (category == timeline::kBlocking) {
    profile.blocking_calls.push_back({*time, section.fields.intern_name(event),
                                      thread_of(event.thread.integer(), section),
                                      arguments_.is_true("allocates")});
  } else if (category == timeline::kCollective) {
    profile.host_collectives.push_back(
        {*time, section.fields.intern_name(event), thread_of(event.thread.integer(), section),
         collective_id(profile), arguments_.is_true("only_length"), tracking(time->start)});
  } else if (const auto id = arguments_.integer("step"); id && category == timeline::kStep) {
    const auto thread = section.tracks.find(event.thread.integer().value_or(0));
    profile.steps.push_back(
        {*id,
         *time,
         thread != section.tracks.end() ? std::optional(thread->second) : std::nullopt,
         !arguments_.is_true("unfinished"),
         arguments_.is_true("range"),
         arguments_.is_true("captures_graph"),
         arguments_.is_true("lacks_waits"),
         time_after(time->start, "device_end_ns"),
         {duration("cpu_ns"), duration("run_queue_ns"), duration("input"), duration("clock_mhz"),
          duration("celsius"), duration("throttles")}});
  } else if (kind != timeline::kTasks.end()) {
    const auto launch = section.launches.find(event.args.correlation.integer().value_or(0));
    const DeviceTask task{*time,
                          section.fields.intern_name(event),
                          launch != section.launches.end() ? launch->second : kNoLaunch,
                          static_cast<TaskKind>(kind - timeline::kTasks.begin()),
                          arguments_.is_true("auxiliary"),
                          device_numbered(arguments_.integer("device")),
                          stream_numbered(arguments_.integer("stream")),
                          call_of(section),
                          time_after(time->start, "dispatched_ns").value_or(-kMaxTime)};
    if (task.kind == TaskKind::kCommunication) {
      profile.task_collectives[profile.tasks.size()] = collective_id(profile);
    }
    profile.tasks.push_back(task);
  }
}

void TimelineReader::add_launch(const TraceEvent& event, Interval host, Section& section) {
  Profile& profile = section.builder.profile();
  Launch launch{.host = host, .thread = thread_of(event.thread.integer(), section)};
  if (!arguments_.is_true("unnamed")) launch.name = section.fields.intern_name(event);
  if (const auto tensors = arguments_.text("tensors")) {
    const auto [entry, is_new] =
        section.details.try_emplace({std::string(arguments_.text("op_type").value_or("")),
                                     std::string(arguments_.text("task_type").value_or("")),
                                     arguments_.integer("blocks"), std::string(*tensors)},
                                    section.details.size());
    if (is_new) profile.launch_details.push_back(entry->first);
    launch.details = entry->second;
  }
  if (const auto id = event.args.correlation.integer()) {
    section.launches[*id] = static_cast<LaunchIndex>(section.builder.events().launches.size());
  }
  section.builder.events().launches.push_back(launch);
}

CallIndex TimelineReader::call_of(Section& section) const {
  const auto number = arguments_.integer("call");
  const auto name = arguments_.text("operator");
  if (!number || !name) return kNoCall;
  Profile& profile = section.builder.profile();
  const auto [entry, is_new] = section.calls.try_emplace(*number, section.calls.size());
  if (!is_new) return entry->second;
  OperatorCall& call =
      profile.operator_calls.emplace_back(OperatorCall{profile.names.intern(*name)});
  if (const auto shapes = arguments_.text("shapes")) call.shapes = profile.names.intern(*shapes);
  if (const auto flops = duration("flops"))
    call.flops = {*flops, arguments_.is_true("flops_at_most")};
  return entry->second;
}

void TimelineReader::add_instant(const TraceEvent& event, Section& section) {
  const auto time = parse_microseconds(event.start.text);
  if (!time) return warnings_->add(Problem::kInvalidEvent, event.name.text);
  Profile& profile = section.builder.profile();
  const std::string_view category = event.category.text;
  if (category == timeline::kRange) {
    profile.open_ranges.push_back({label_of(event, section), *time});
  } else if (category == timeline::kMark) {
    section.builder.events().marks.push_back({.label = label_of(event, section), .host = *time});
  } else if (category == timeline::kLostLaunch) {
    profile.lost_launches.push_back({{*time, thread_of(event.thread.integer(), section)},
                                     arguments_.is_true("graph"),
                                     arguments_.is_true("collective")});
  } else if (category == timeline::kRecovery) {
    add_recovery(profile);
  } else if (category == timeline::kMemory && request_->parts.has(Part::kMemory)) {
    add_memory(event, *time, arguments_.integer("bytes").value_or(-1), section);
  }
}

void TimelineReader::add_recovery(Profile& profile) {
  const auto text = [&](const char* key) { return std::string(arguments_.text(key).value_or("")); };
  const auto number = [&](const char* key) { return arguments_.integer(key).value_or(0); };
  profile.recoveries.push_back({number("number"), number("step"), arguments_.integer("rank"),
                                text("cause"), text("outcome"), text("reason"),
                                duration("cost_ns").value_or(0), number("bytes")});
}

void TimelineReader::add_memory(const TraceEvent& event, Nanos time, std::int64_t bytes,
                                Section& section) {
  std::string_view name = event.name.text;
  const std::size_t last_word = name.rfind(' ') + 1;
  const auto device = parse_integer(name.substr(last_word));
  name = name.substr(0, device ? name.rfind("device") : last_word);
  for (const std::string_view kind : {timeline::kInUse, timeline::kReserved}) {
    if (!name.ends_with(kind)) continue;
    const NameId domain = section.builder.profile().names.intern(name.substr(0, name.rfind(kind)));
    const bool is_in_use = kind == timeline::kInUse;
    section.builder.add_memory({time, domain, device}, is_in_use ? bytes : -1,
                               is_in_use ? -1 : bytes);
  }
}

/// A track whose description was lost counts as a thread of its own.
ThreadIndex TimelineReader::thread_of(std::optional<std::int64_t> track, Section& section) {
  const auto [entry, is_new] = section.tracks.try_emplace(track.value_or(0));
  if (is_new) entry->second = section.builder.add_thread({});
  return entry->second;
}

Label TimelineReader::label_of(const TraceEvent& event, Section& section) const {
  const auto domain = arguments_.text("domain");
  return {
      domain ? section.builder.profile().names.intern(*domain) : section.builder.default_domain(),
      section.fields.intern_name(event), thread_of(event.thread.integer(), section)};
}

void TimelineReader::add_group(Profile& profile) const {
  const auto* role = std::ranges::find(timeline::kRoles, arguments_.text("role"));
  profile.groups.push_back({profile.names.intern(arguments_.text("group").value_or("")),
                            parse_members(arguments_.text("ranks").value_or(""))});
  if (role != timeline::kRoles.end())
    profile.groups.back().role = static_cast<GroupRole>(role - timeline::kRoles.begin());
}

CollectiveId TimelineReader::collective_id(Profile& profile) const {
  const auto name = [&](const char* key) -> std::optional<NameId> {
    const auto text = arguments_.text(key);
    return text ? std::optional(profile.names.intern(*text)) : std::nullopt;
  };
  const auto small = [&](const char* key) -> std::optional<std::int32_t> {
    const auto number = arguments_.integer(key);
    return number >= 0 && number <= INT32_MAX ? number : std::nullopt;
  };
  return {name("operation"),
          name("group"),
          arguments_.integer("group_size"),
          arguments_.integer("sequence"),
          {duration("wait_ns"), small("awaited_rank"), small("least_members").value_or(0)},
          duration("bytes"),
          small("peer")};
}

std::optional<Tracking> TimelineReader::tracking(Nanos start) const {
  const auto interval = [&](std::string_view after, std::string_view length) {
    const std::optional<Nanos> from = time_after(start, after);
    return from ? std::optional(Interval{*from, clamp_time(*from + duration(length).value_or(0))})
                : std::nullopt;
  };
  const auto* end = std::ranges::find(timeline::kEnds, arguments_.text("end"));
  const std::optional<Interval> call = interval("call_after_ns", "call_ns");
  if (!call || end == timeline::kEnds.end()) return std::nullopt;
  return Tracking{*call, interval("blocked_after_ns", "blocked_ns"),
                  arguments_.is_true("on_stream"), static_cast<End>(end - timeline::kEnds.begin())};
}

std::optional<Nanos> TimelineReader::time_after(Nanos start, std::string_view key) const {
  const auto time = arguments_.integer(key);
  return time ? std::optional(clamp_time(saturating_add(start, *time))) : std::nullopt;
}

std::optional<Nanos> TimelineReader::duration(std::string_view key) const {
  const auto time = arguments_.integer(key);
  return time >= 0 && time <= kMaxTime ? time : std::nullopt;
}

}  // namespace stepwatch::trace_json

#include "import/profile_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include <cassert>
#include <functional>
#include "base/interval_set.h"
#include "base/numbers.h"
#include "base/text.h"
#include "import/communication.h"
#include "import/corrections.h"
#include "import/step_ranges.h"
#include "model/collective_names.h"
#include "model/invariants.h"
#include "model/launch_times.h"
#include "model/mark_pairs.h"
#include "model/nesting.h"

namespace stepwatch {
namespace {

std::optional<StepId> step_named(std::string_view name) {
  constexpr std::string_view kPrefix = "ProfilerStep#";
  return name.starts_with(kPrefix) ? parse_digits(name.substr(kPrefix.size())) : std::nullopt;
}

bool is_builtin_range(std::string_view name) {
  if (name.starts_with("aten::")) return false;
  return is_collective_range(name) ||
         starts_with_any(name, {"Optimizer.step#", "Optimizer.zero_grad#", "enumerate(DataLoader)#",
                                "DistributedDataParallel.", "DataParallel.",
                                "FullyShardedDataParallel.", "FSDP::"});
}

/// Puts the ranges in the order of their threads and starts.
void add_nesting(Batch& batch, const Profile& profile) {
  const std::vector<Range> ranges = std::exchange(batch.ranges, {});
  const Nesting nesting = nest(ranges);
  const std::vector<Nanos> self = self_times(ranges, nesting);
  const LaunchTimes launches(profile, batch.launches);
  batch.ranges.reserve(ranges.size());
  batch.nesting.reserve(ranges.size());
  for (const std::uint32_t i : nesting.order) {
    const Range& range = batch.ranges.emplace_back(ranges[i]);
    const std::uint32_t parent = nesting.parent[i];
    batch.nesting.push_back(
        {self[i], launches.time_in(range.label.thread, range.host),
         parent != Nesting::kNoParent ? std::optional(ranges[parent].label) : std::nullopt});
  }
}

}  // namespace

void complete_batch(Batch& batch, Profile& profile, Parts parts, Warnings& warnings) {
  if (parts.has(Part::kMarkPairs)) resolve_pairs(batch, profile.names, warnings);
  if (parts.has(Part::kNesting)) add_nesting(batch, profile);
}

ProfileBuilder::ProfileBuilder(Choices choices)
    : default_domain_(profile_.names.intern("default")), choices_(std::move(choices)) {}

ThreadIndex ProfileBuilder::add_thread(Thread thread) {
  profile_.threads.push_back(thread);
  return static_cast<ThreadIndex>(profile_.threads.size() - 1);
}

Range ProfileBuilder::make_range(std::string_view name, ThreadIndex thread, Interval host) {
  return {.label = {default_domain_, profile_.names.intern(name), thread}, .host = host};
}

void ProfileBuilder::add_range(const Range& range, const CollectiveId& collective) {
  events_.ranges.push_back(range);
  if (is_collective_range(profile_.names[range.label.name])) {
    profile_.host_collectives.push_back(
        {range.host, range.label.name, range.label.thread, collective});
  }
}

void ProfileBuilder::add_annotation(std::string_view name, ThreadIndex thread, Interval host,
                                    const CollectiveId& collective) {
  has_annotations_ = true;
  if (const auto step = step_named(name)) {
    profile_.steps.push_back({*step, host, thread});
  } else {
    add_range(make_range(name, thread, host), collective);
  }
}

bool ProfileBuilder::is_chosen(std::string_view name) {
  if (is_server_step(name)) return true;
  if (choices_.as_range.empty() && choices_.step_range.empty()) return false;
  constexpr std::size_t kMostRemembered = 1 << 16;
  if (matched_names_.size() == kMostRemembered) {
    matched_names_ = {};
    match_results_.clear();
  }
  const std::size_t index = index_of(matched_names_.intern(name));
  if (index == match_results_.size()) {
    match_results_.push_back(choices_.as_range.found_in(name) ||
                             choices_.step_range.found_in(name));
  }
  return match_results_[index];
}

OperatorRole ProfileBuilder::role_of(std::string_view operator_name) {
  return {.step = step_named(operator_name),
          .is_builtin_range = is_builtin_range(operator_name),
          .is_chosen_range = is_chosen(operator_name),
          .is_autograd = operator_name.starts_with("autograd::engine::evaluate_function"),
          .is_collective = is_collective_operator(operator_name)};
}

void ProfileBuilder::add_operator(const OperatorRole& role, std::string_view name,
                                  ThreadIndex thread, Interval host, std::string_view shapes,
                                  std::string_view values) {
  if (!role.is_annotation()) operators_.add(name, thread, host, shapes, values);
  if (role.is_autograd) profile_.threads[thread].is_autograd = true;
  if (role.is_collective)
    operator_collectives_.push_back({host, profile_.names.intern(name), thread});
  if (role.step) {
    operator_steps_.push_back({*role.step, host, thread});
  } else if (role.is_chosen_range) {
    const Range range = make_range(name, thread, host);
    add_range(range);
    profile_.chosen_names.insert(range.label.name);
  } else if (role.is_builtin_range) {
    operator_ranges_.push_back(make_range(name, thread, host));
  }
}

void ProfileBuilder::add_memory(const MemorySample& sample, std::optional<std::int64_t> in_use,
                                std::optional<std::int64_t> reserved) {
  for (const auto& [bytes, is_heap] : {std::pair(in_use, false), std::pair(reserved, true)}) {
    if (!bytes || *bytes < 0) continue;
    events_.memory.push_back({.time = sample.time,
                              .action = MemoryEvent::Action::kUsage,
                              .is_heap = is_heap,
                              .domain = sample.domain,
                              .device = sample.device,
                              .bytes = *bytes});
  }
}

void ProfileBuilder::finish(Warnings& warnings) {
  if (!has_annotations_) {
    for (const Range& range : operator_ranges_) add_range(range);
  }
  // They only show that there are collectives, where nothing else does.
  if (profile_.tasks.empty() && profile_.host_collectives.empty())
    profile_.host_collectives = std::move(operator_collectives_);
  choose_steps();
  mark_graph_captures();
  describe_host();
  std::move(operators_).link(profile_, events_.launches);
  find_communication(profile_, choices_.communication);
  drop_misplaced_tasks(profile_, warnings);
  cut_overruns(profile_, warnings);
  complete();
}

void ProfileBuilder::finish_export() {
  if (!choices_.step_range.empty()) choose_steps();
  describe_host();
  find_communication(profile_, choices_.communication);
  complete();
}

void ProfileBuilder::choose_steps() {
  if (profile_.steps.empty()) {
    profile_.steps = std::move(operator_steps_);
  } else {
    // A table of steps does not say which thread ran them, but the operators do.
    std::map<StepId, std::optional<ThreadIndex>> threads;
    for (const Step& step : operator_steps_) threads.emplace(step.id, step.thread);
    for (Step& step : profile_.steps) {
      if (!step.thread) step.thread = threads[step.id];
    }
  }
  if (!profile_.steps.empty() && choices_.step_range.empty()) return;
  // The profiler's own steps can be chosen like any range.
  const auto is_named = [&](const Step& step) {
    const std::string name = fmt::format("ProfilerStep#{}", step.id);
    if (!choices_.step_range.found_in(name)) return false;
    profile_.chosen_names.insert(profile_.names.intern(name));
    return true;
  };
  std::erase_if(profile_.steps, std::not_fn(is_named));
  if (!profile_.steps.empty()) return;
  StepRanges ranges(profile_, choices_.step_range);
  ranges.add(events_.ranges);
  profile_.steps = ranges.finish();
}

void ProfileBuilder::mark_graph_captures() {
  const IntervalSet captures(std::move(graph_captures_));
  for (Step& step : profile_.steps) step.captures_graph = captures.overlap(step.host) > 0;
}

void ProfileBuilder::describe_host() {
  std::optional<Interval>& extent = profile_.extent;
  for (const Step& step : profile_.steps) extent = hull(extent, step.host);
  for (const Range& range : events_.ranges) extent = hull(extent, range.host);
  for (const Mark& mark : events_.marks) extent = hull(extent, {mark.host, mark.host});
  for (const LostLaunch& lost : profile_.lost_launches)
    extent = hull(extent, {lost.site.time, lost.site.time});
  profile_.launch_sites.reserve(events_.launches.size());
  for (Launch& launch : events_.launches) {
    extent = hull(extent, launch.host);
    launch.site = static_cast<LaunchIndex>(profile_.launch_sites.size());
    profile_.launch_sites.push_back({launch.host.start, launch.thread});
  }
}

void ProfileBuilder::complete() {
  std::ranges::stable_sort(events_.memory, {}, &MemoryEvent::time);
  identify_collectives(profile_);
  if (std::optional<Interval>& extent = profile_.extent; !extent) {
    for (const DeviceTask& task : profile_.tasks) extent = hull(extent, task.device);
  }
  profile_.has_annotations = !events_.ranges.empty() || !events_.marks.empty();
  if (!events_.launches.empty()) profile_.first_thread = events_.launches.front().thread;
  if (!events_.ranges.empty()) profile_.first_thread = events_.ranges.front().label.thread;
}

void ProfileBuilder::push(Parts parts, const ProfileSink& sink, Warnings& warnings) {
  assert(keeps_invariants(profile_, events_));
  const std::unique_ptr<EventSink> events = sink(profile_);
  if (events == nullptr) return;
  complete_batch(events_, profile_, parts, warnings);
  events->add(events_);
  events->finish();
}

}  // namespace stepwatch

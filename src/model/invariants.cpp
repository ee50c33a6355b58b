#include "model/invariants.h"

#include <algorithm>

namespace stepwatch {

bool keeps_invariants(const Profile& profile, const Batch& batch) {
  const auto is_interval = [](Interval time) {
    return is_valid_time(time.start) && is_valid_time(time.end) && time.start <= time.end;
  };
  const auto is_name = [&](NameId name) { return index_of(name) < profile.names.size(); };
  const auto is_thread = [&](ThreadIndex thread) { return thread < profile.threads.size(); };
  const auto is_site = [&](LaunchIndex site) {
    return site == kNoLaunch || site < profile.launch_sites.size();
  };
  const auto is_label = [&](const Label& label) {
    return is_name(label.domain) && is_name(label.name) && is_thread(label.thread);
  };
  const auto is_step = [&](const Step& step) {
    return is_interval(step.host) && (!step.thread || is_thread(*step.thread));
  };
  const auto is_task = [&](const DeviceTask& task) {
    return is_interval(task.device) && is_name(task.name) && is_site(task.launch) &&
           (task.call == kNoCall || task.call < profile.operator_calls.size());
  };
  const auto is_blocking_call = [&](const BlockingCall& call) {
    return is_interval(call.host) && is_name(call.name) && is_thread(call.thread);
  };
  const auto is_range = [&](const Range& range) {
    return is_interval(range.host) && is_label(range.label);
  };
  const auto is_launch = [&](const Launch& launch) {
    return is_interval(launch.host) && is_thread(launch.thread) && is_site(launch.site);
  };
  using std::ranges::all_of;
  return all_of(profile.steps, is_step) && all_of(profile.tasks, is_task) &&
         all_of(profile.host_waits, is_interval) &&
         all_of(profile.blocking_calls, is_blocking_call) &&
         all_of(profile.operator_calls, is_name, &OperatorCall::name) &&
         all_of(profile.groups, is_name, &ProcessGroup::name) &&
         all_of(profile.open_ranges, is_label, &OpenRange::label) &&
         all_of(batch.ranges, is_range) && all_of(batch.marks, is_label, &Mark::label) &&
         all_of(batch.launches, is_launch) &&
         std::ranges::is_sorted(batch.memory, {}, &MemoryEvent::time);
}

}  // namespace stepwatch

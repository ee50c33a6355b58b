#include "import/cuda_calls.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "base/interval_set.h"
#include "base/text.h"

namespace stepwatch {
namespace {

enum class Effect : std::uint8_t {
  kNotAsked,
  kOther,
  kWait,
  kAllocation,
  kLaunch,
  kBeginCapture,
  kEndCapture
};

Effect effect_of(std::string_view call) {
  if (contains(call, "StreamBeginCapture")) return Effect::kBeginCapture;
  if (contains(call, "StreamEndCapture")) return Effect::kEndCapture;
  if (const Blocking blocking = blocking_of(call); blocking != Blocking::kNone)
    return blocking == Blocking::kWaits ? Effect::kWait : Effect::kAllocation;
  const bool launches = contains_any(
      call, {"LaunchKernel", "LaunchCooperativeKernel", "GraphLaunch", "EnqueueKernelLaunch"});
  return launches ? Effect::kLaunch : Effect::kOther;
}

/// When a graph was being captured. Other threads launch into it too, as autograd's do.
std::vector<Interval> find_captures(std::vector<std::pair<Nanos, Effect>> marks) {
  std::ranges::sort(marks);
  std::vector<Interval> captures;
  std::vector<Nanos> open;
  for (const auto& [time, effect] : marks) {
    if (effect == Effect::kBeginCapture) {
      open.push_back(time);
      continue;
    }
    captures.push_back({open.empty() ? -kMaxTime : open.back(), time});
    if (!open.empty()) open.pop_back();
  }
  for (const Nanos start : open) captures.push_back({start, kMaxTime});
  return captures;
}

}  // namespace

void CudaCalls::link(LaunchTable& launches, ProfileBuilder& builder) {
  Profile& profile = builder.profile();
  launches.seal();
  std::vector<Effect> effects(profile.names.size());
  std::vector<std::pair<Nanos, Effect>> capture_marks;
  std::vector<Call> without_task;
  std::map<ThreadIndex, std::vector<Interval>> with_task;
  for (; !calls_.empty(); calls_.pop_front()) {
    const Call& call = calls_.front();
    if (launches.offer_innermost(call.correlation, {call.host, call.name, call.thread})) {
      with_task[call.thread].push_back(call.host);
      continue;
    }
    Effect& effect = effects[index_of(call.name)];
    if (effect == Effect::kNotAsked) effect = effect_of(profile.names[call.name]);
    if (effect == Effect::kWait) profile.host_waits.push_back(call.host);
    if (effect == Effect::kWait || effect == Effect::kAllocation)
      builder.operators().add_blocking(
          {call.host, call.name, call.thread, effect == Effect::kAllocation});
    if (effect == Effect::kLaunch) without_task.push_back(call);
    if (effect > Effect::kLaunch) capture_marks.emplace_back(call.host.start, effect);
  }
  launches.link();
  if (without_task.empty()) return;

  std::vector<Interval> times = find_captures(std::move(capture_marks));
  for (const Interval time : times) builder.add_graph_capture(time);
  const IntervalSet captures(std::move(times));
  std::map<ThreadIndex, IntervalSet> linked;
  for (auto& [thread, calls] : with_task) linked.emplace(thread, std::move(calls));
  for (const Call& call : without_task) {
    // The runtime's call and the driver's inside it are one launch, with the task on either.
    const auto others = linked.find(call.thread);
    if (others != linked.end() && others->second.overlap(call.host) > 0) continue;
    if (captures.overlap(Interval{call.host.start, call.host.start + 1}) == 0)
      profile.lost_launches.push_back(
          {{call.host.start, call.thread}, contains(profile.names[call.name], "Graph")});
  }
}

}  // namespace stepwatch

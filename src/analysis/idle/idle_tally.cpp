#include "analysis/idle/idle_tally.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <utility>

#include "analysis/comm/collectives.h"
#include "analysis/idle/input_waits.h"
#include "analysis/steps/breakdown.h"
#include "base/innermost.h"
#include "base/interval_set.h"
#include "model/launch_times.h"

namespace stepwatch {
namespace {

/// An idle device starts a task within this of its launch, unless something else holds it up.
constexpr Nanos kLaunchLatency = 100'000;
/// The clocks of a host and its device agree to about this.
constexpr Nanos kClockSlack = 20'000;
/// A lull is kept apart from the next once it is one part in so many of its step.
constexpr Nanos kLullsInStep = 200;

/// Spans of one sort, with what each stands for.
template <class Event>
class Layer {
 public:
  explicit Layer(std::vector<const Event*> events)
      : events_(std::move(events)), innermost_(times_of(events_)) {}

  /// Calls `visit(piece, event)`, with null where there is none.
  void split(Interval time, auto visit) const {
    innermost_.split(time, [&](Interval piece, Innermost::Index index) {
      visit(piece, index ? events_[*index] : nullptr);
    });
  }
  const Event* at(Nanos time) const {
    const Event* found = nullptr;
    split({time, time + 1}, [&](Interval, const Event* event) { found = event; });
    return found;
  }

 private:
  static std::vector<Interval> times_of(const std::vector<const Event*>& events) {
    std::vector<Interval> times;
    for (const Event* event : events) times.push_back(event->host);
    return times;
  }

  std::vector<const Event*> events_;
  Innermost innermost_;
};

/// What a thread did, together with the autograd threads that work for it.
struct Team {
  Layer<Range> ranges;
  Layer<Range> inputs;
  Layer<BlockingCall> calls;
};

class IdleTally {
 public:
  IdleTally(const Profile& profile, const Batch& events, const StepIndex& steps,
            std::span<const Collective> collectives)
      : profile_(&profile),
        events_(&events),
        steps_(&steps),
        collectives_(collectives),
        waits_(profile.host_waits) {
    form_teams();
    for (std::vector<const DeviceTask*>& tasks : split_by_device(profile)) {
      std::ranges::stable_sort(tasks, {}, [&](const DeviceTask* task) {
        const bool is_known = task->launch != kNoLaunch;
        return std::pair(start_of(task),
                         is_known ? profile.launch_sites[task->launch].time : kMaxTime);
      });
      std::vector<Interval> times;
      for (const DeviceTask* task : tasks) times.push_back(task->device);
      devices_.push_back({std::move(tasks), IntervalSet(std::move(times))});
    }
  }

  void add_step(const StepFigures& step, std::vector<IdlePlace>& places) {
    const Nanos start = clamp_time(step.window_start - profile_->origin.time_base);
    const Interval window{start, clamp_time(saturating_add(start, step.length()))};
    least_lull_ = window.length() / kLullsInStep;
    for (const auto& [tasks, busy] : devices_) {
      for (const Interval gap : busy.gaps_in(window)) {
        const auto next = std::ranges::lower_bound(tasks, gap.end, {}, start_of);
        add_gap(gap, next != tasks.end() ? *next : nullptr);
      }
      for (Lull& lull : open_lulls_) close(lull);
    }
    const auto text = [&](std::optional<NameId> name) {
      return std::string(name ? profile_->names[*name] : "");
    };
    // Rounded so that the cells add up to the mean over the devices.
    Nanos total = 0;
    for (const auto& [key, time] : std::exchange(totals_, {})) {
      const auto& [reason, range, call] = key;
      const auto [place, is_new] = places_.try_emplace(key, places.size());
      if (is_new) places.push_back({reason, text(range), text(call)});
      const Nanos before = std::exchange(total, saturating_add(total, time));
      idleness_.cells.push_back(
          {step.step, place->second, total / std::ssize(devices_) - before / std::ssize(devices_)});
    }
  }

  Idleness finish() && {
    std::ranges::stable_sort(idleness_.lulls, {}, &Lull::time);
    return std::move(idleness_);
  }

 private:
  struct Device {
    /// In the order of their starts.
    std::vector<const DeviceTask*> tasks;
    IntervalSet busy;
  };
  using Key = std::tuple<IdleReason, std::optional<NameId>, std::optional<NameId>>;

  static Nanos start_of(const DeviceTask* task) { return task->device.start; }

  void form_teams() {
    const std::size_t threads = profile_->threads.size();
    StepThreads step_threads(*profile_, *steps_);
    const Nanos during = steps_->steps().empty() ? 0 : steps_->steps().front().host.start;
    for (ThreadIndex thread = 0; thread < threads; ++thread)
      leaders_.push_back(step_threads.served_by({during, thread}).value_or(thread));
    std::vector<std::size_t> launches(threads);
    for (const LaunchSite& site : profile_->launch_sites) ++launches[leaders_[site.thread]];
    if (!profile_->launch_sites.empty())
      busiest_ = std::ranges::max_element(launches) - launches.begin();
    std::vector<std::vector<const Range*>> ranges(threads);
    std::vector<std::vector<const Range*>> inputs(threads);
    std::vector<std::vector<const BlockingCall*>> calls(threads);
    InputRanges input_ranges(profile_->names);
    for (const Range& range : events_->ranges) {
      ranges[leaders_[range.label.thread]].push_back(&range);
      if (input_ranges.has(range.label)) inputs[leaders_[range.label.thread]].push_back(&range);
    }
    for (const BlockingCall& call : profile_->blocking_calls)
      calls[leaders_[call.thread]].push_back(&call);
    for (ThreadIndex thread = 0; thread < threads; ++thread) {
      teams_.push_back({Layer(std::move(ranges[thread])), Layer(std::move(inputs[thread])),
                        Layer(std::move(calls[thread]))});
    }
  }

  /// That of the step's thread, or else the one that launches most. Null if none does.
  const Team* main_team(Nanos time) const {
    const Step* step = steps_->containing(time);
    const auto thread = step != nullptr && step->thread ? step->thread : busiest_;
    return thread ? &teams_[leaders_[*thread]] : nullptr;
  }

  void add_gap(Interval gap, const DeviceTask* next) {
    const Team* main = main_team(gap.start);
    if (next == nullptr && main != nullptr && busiest_)
      return add_late_host(gap, gap.start, *main, *main);
    if (next == nullptr || next->launch == kNoLaunch) return add_held(gap, main, nullptr);
    const Launch& launch = events_->launches[next->launch];
    const Team& team = teams_[leaders_[launch.thread]];
    const Range* range = team.ranges.at(launch.host.start);
    const Nanos ready = std::max(launch.host.end, next->dispatched);
    const auto within = [&](Nanos time) { return std::clamp(time, gap.start, gap.end); };
    const Nanos launched = within(launch.host.end);
    const Nanos started =
        ready > gap.start ? within(saturating_add(ready, kLaunchLatency)) : launched;
    // A helper's task is late because the main thread was late to ask for it.
    add_late_host({gap.start, launched}, gap.start, team, main != nullptr ? *main : team);
    const bool ends_call = launched > gap.start && last_.reason != IdleReason::kInput &&
                           last_.reason != IdleReason::kOther && next->dispatched < launched;
    if (ends_call) {
      add({launched, started}, last_.reason, range, last_.call);
    } else {
      add({launched, started}, IdleReason::kHost, range);
    }
    add_held({started, gap.end}, main, range);
  }

  /// If the host waits for a device that shows nothing, the profiler has probably missed something.
  void add_held(Interval time, const Team* main, const Range* range) {
    if (main == nullptr) return add(time, IdleReason::kOther, range);
    main->calls.split(time, [&](Interval piece, const BlockingCall* call) {
      add(piece, IdleReason::kOther, range, time.length() > kLaunchLatency ? call : nullptr);
    });
  }

  void add_late_host(Interval time, Nanos drained, const Team& team, const Team& main) {
    const BlockingCall* drainer = team.calls.at(drained - kClockSlack);
    if (drainer == nullptr) drainer = main.calls.at(drained - kClockSlack);
    Nanos lost_lead = drainer != nullptr ? drained - drainer->host.start : 0;
    const auto add_host_work = [&](Interval piece) {
      const Nanos caught_up = piece.start + std::min(lost_lead, piece.length());
      lost_lead -= caught_up - piece.start;
      if (drainer != nullptr)
        add_by_range({piece.start, caught_up}, reason_of(*drainer), team, drainer);
      add_by_range({caught_up, piece.end}, IdleReason::kHost, team);
    };
    const auto add_other_work = [&](Interval piece, const BlockingCall* call) {
      if (call != nullptr) return add_by_range(piece, reason_of(*call), team, call);
      for (const Interval wait : waits_.pieces_in(piece)) {
        const Interval shared{std::max(wait.start, piece.start), std::min(wait.end, piece.end)};
        add_host_work({piece.start, shared.start});
        add_by_range(shared, IdleReason::kOther, team);
        piece.start = shared.end;
      }
      add_host_work(piece);
    };
    team.inputs.split(time, [&](Interval outer, const Range* own) {
      if (own != nullptr) return add(outer, IdleReason::kInput, own);
      main.inputs.split(outer, [&](Interval piece, const Range* input) {
        if (input != nullptr) return add(piece, IdleReason::kInput, input);
        team.calls.split(piece, add_other_work);
      });
    });
  }

  static IdleReason reason_of(const BlockingCall& call) {
    return call.allocates ? IdleReason::kMemory : IdleReason::kSynchronization;
  }

  void add_by_range(Interval time, IdleReason reason, const Team& team,
                    const BlockingCall* call = nullptr) {
    team.ranges.split(time,
                      [&](Interval piece, const Range* range) { add(piece, reason, range, call); });
  }

  void add(Interval time, IdleReason reason, const Range* range,
           const BlockingCall* call = nullptr) {
    if (time.length() <= 0) return;
    last_ = {reason, call};
    Nanos& total =
        totals_[{reason, range != nullptr ? std::optional(range->label.name) : std::nullopt,
                 call != nullptr ? std::optional(call->name) : std::nullopt}];
    total = saturating_add(total, time.length());
    Lull& lull = open_lulls_.at(static_cast<std::size_t>(reason));
    if (lull.length > least_lull_ && has_collective_in({lull.time, time.start})) close(lull);
    lull = {time.start, lull.length + time.length(), reason};
  }

  bool has_collective_in(Interval time) const {
    const auto next = std::ranges::upper_bound(
        collectives_, time.start, {}, [](const Collective& one) { return one.time.start; });
    return next != collectives_.end() && next->time.start <= time.end;
  }

  void close(Lull& lull) {
    if (lull.length == 0) return;
    idleness_.lulls.push_back({by_host_clock(lull.time, profile_->origin),
                               std::exchange(lull.length, 0) / std::ssize(devices_), lull.reason});
  }

  const Profile* profile_;
  const Batch* events_;
  const StepIndex* steps_;
  std::span<const Collective> collectives_;
  /// For collectives on the host.
  IntervalSet waits_;
  std::vector<Device> devices_;
  std::optional<ThreadIndex> busiest_;
  // By thread.
  std::vector<ThreadIndex> leaders_;
  std::vector<Team> teams_;

  /// Of the latest piece.
  struct {
    IdleReason reason = IdleReason::kOther;
    const BlockingCall* call = nullptr;
  } last_;
  std::map<Key, std::uint32_t> places_;
  // Of the step at hand.
  std::map<Key, Nanos> totals_;
  Nanos least_lull_ = 0;
  std::array<Lull, kIdleReasons> open_lulls_;
  Idleness idleness_;
};

}  // namespace

Idleness explain_idle(const Profile& profile, const Batch& events, const StepIndex& steps,
                      std::span<const StepFigures> figures, std::span<const Collective> collectives,
                      std::vector<IdlePlace>& places) {
  auto usual = figures | std::views::filter(has_usual_idle);
  if (profile.has_only_sums) {
    Idleness idleness;
    places.emplace_back();
    for (const StepFigures& step : usual)
      idleness.cells.push_back({step.step, 0, step.times.idle.value_or(0)});
    return idleness;
  }
  IdleTally tally(profile, events, steps, collectives);
  for (const StepFigures& step : usual) tally.add_step(step, places);
  return std::move(tally).finish();
}

}  // namespace stepwatch

#include "analysis/comm/dependencies.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/interval_set.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

/// With this many launches pending, the queue may be what sets the host's pace.
constexpr std::ptrdiff_t kDeepQueue = 256;
/// A longer time between two launches may be a wait that the file does not show, unless it is the
/// host's usual pace.
constexpr Nanos kLongestLaunch = 1'000'000;

/// The longest of the `pauses` that last until the collective ends. Work can resume a little before
/// that end is recorded, most of all on a busy host.
std::optional<Interval> pause_until_end(std::span<const Interval> pauses, Interval time,
                                        double slack) {
  std::optional<Interval> longest;
  for (const Interval pause : pauses) {
    const Interval inside{std::max(pause.start, time.start), std::min(pause.end, time.end)};
    const auto overrun = static_cast<double>(time.end - inside.end);
    if (overrun <= slack * static_cast<double>(inside.length()) &&
        (!longest || inside.length() > longest->length()))
      longest = inside;
  }
  return longest;
}

/// The launches of a profile in the order of time.
class LaunchOrder {
 public:
  LaunchOrder(const Profile& profile, const IntervalSet& host_waits)
      : places_(profile.launch_sites.size()) {
    std::vector<std::pair<Nanos, LaunchIndex>> order;
    for (LaunchIndex i = 0; i < places_.size(); ++i)
      order.emplace_back(profile.launch_sites[i].time, i);
    std::ranges::sort(order);
    for (const auto& [time, launch] : order) {
      places_[launch] = entries_.size();
      entries_.push_back({.time = time, .finished = time, .computed = time});
    }
    for (const DeviceTask& task : profile.tasks) {
      if (task.launch == kNoLaunch) continue;
      Entry& entry = entries_[places_[task.launch]];
      entry.finished = std::max(entry.finished, task.device.end);
      if (task.kind == TaskKind::kCompute)
        entry.computed = std::max(entry.computed, task.device.end);
    }
    accumulate(host_waits);
  }

  std::size_t place_of(LaunchIndex launch) const { return places_[launch]; }

  /// `before` is the place of the collective that was launched last.
  void describe(std::size_t place, std::optional<std::size_t> before, Dependencies& ties) const {
    const Entry& entry = entries_[place];
    ties.launched = entry.time;
    ties.released = entry.computed;
    if (!before) return;
    ties.launching = entry.launching - entries_[*before].launching;
    ties.follows_idle = entry.idles > entries_[*before].idles;
  }

 private:
  struct Entry {
    Nanos time = 0;
    Nanos finished = 0;
    // Each of these covers all launches so far.
    Nanos computed = 0;
    Nanos launching = 0;
    std::int64_t idles = 0;
  };

  /// The host's time counts only where it cannot have been waiting, so it is a lower bound.
  void accumulate(const IntervalSet& waits) {
    std::vector<Nanos> ends;
    for (const Entry& entry : entries_) ends.push_back(entry.finished);
    std::ranges::sort(ends);
    auto unfinished = ends.begin();
    std::array<Nanos, 2> earlier{};
    Nanos busy_until = -kMaxTime;
    for (std::size_t i = 1; i < entries_.size(); ++i) {
      const Entry& last = entries_[i - 1];
      Entry& entry = entries_[i];
      busy_until = std::max(busy_until, last.finished);
      while (unfinished != ends.end() && *unfinished <= entry.time) ++unfinished;
      const std::ptrdiff_t pending = static_cast<std::ptrdiff_t>(i) - (unfinished - ends.begin());
      const Nanos own = entry.time - last.time - waits.overlap(Interval{last.time, entry.time});
      const bool is_work = own < kLongestLaunch || own / 2 <= std::min(earlier[0], earlier[1]);
      earlier = {earlier[1], own};
      entry.computed = std::max(entry.computed, last.computed);
      entry.launching = last.launching + (pending < kDeepQueue && is_work ? own : 0);
      entry.idles = last.idles + (busy_until <= entry.time ? 1 : 0);
    }
  }

  std::vector<std::size_t> places_;
  std::vector<Entry> entries_;
};

/// When a device computes.
class Computing {
 public:
  Computing(const Profile& profile, const IntervalSet& host_waits)
      : busy_(list(profile)), host_waits_(&host_waits) {
    for (const DeviceTask& task : profile.tasks) {
      if (task.launch != kNoLaunch)
        launches_.emplace_back(task.device.start, profile.launch_sites[task.launch].time);
    }
    std::ranges::sort(launches_);
    for (const LaunchSite& site : profile.launch_sites) launch_times_.push_back(site.time);
    std::ranges::sort(launch_times_);
  }

  std::optional<Interval> blocked_by(Interval time) const {
    constexpr double kSlack = 0.1;
    constexpr Nanos kTiny = 50;
    const std::vector<Interval> pauses = busy_.gaps_in(time);
    std::optional<Interval> blocked = pause_until_end(pauses, time, kSlack);
    if (!blocked) return std::nullopt;
    const auto next = std::ranges::lower_bound(launches_, std::pair(blocked->end, -kMaxTime));
    const Nanos launched = next != launches_.end() ? next->second : kMaxTime;
    if (next != launches_.end() && is_host_late(*blocked, launched)) return std::nullopt;
    // A tiny kernel on a side stream does not end the wait of one that was launched long before.
    for (auto pause = std::ranges::lower_bound(pauses, *blocked); pause != pauses.begin();) {
      --pause;
      if (launched > pause->start || blocked->start - pause->end > pause->length() / kTiny) break;
      blocked->start = pause->start;
    }
    return blocked;
  }

 private:
  /// Whether the device would have idled anyway, for a host that was not waiting. A file that shows
  /// no waits of the host cannot tell.
  bool is_host_late(Interval pause, Nanos next_launch) const {
    constexpr Nanos kWakeUp = 100'000;
    if (host_waits_->length() == 0 || host_waits_->overlap(pause) > 0) return false;
    return next_launch - pause.end > kWakeUp + pause.length() / 4 ||
           is_just_keeping_up(next_launch, pause.end);
  }

  /// Whether the host was still at this launch at `time`, and took no longer for it than for those
  /// before it.
  bool is_just_keeping_up(Nanos launch, Nanos time) const {
    constexpr std::ptrdiff_t kCompared = 4;
    const auto own = std::ranges::lower_bound(launch_times_, launch);
    if (own - launch_times_.begin() <= kCompared || launch_times_.end() - own < 2 || own[1] <= time)
      return false;
    std::vector<Nanos> intervals;
    for (auto one = own - kCompared; one != own; ++one) intervals.push_back(one[0] - one[-1]);
    return std::max(own[0] - own[-1], own[1] - own[0]) / 2 <= exact_median(std::move(intervals));
  }

  static std::vector<Interval> list(const Profile& profile) {
    std::vector<Interval> times;
    for (const DeviceTask& task : profile.tasks) {
      if (task.kind == TaskKind::kCompute) times.push_back(task.device);
    }
    return times;
  }

  IntervalSet busy_;
  const IntervalSet* host_waits_;
  /// The start of each task, and when it was launched.
  std::vector<std::pair<Nanos, Nanos>> launches_;
  std::vector<Nanos> launch_times_;
};

void tie_to_device(const Profile& profile, std::span<Collective> collectives) {
  const IntervalSet host_waits(profile.host_waits);
  const Computing computing(profile, host_waits);
  const LaunchOrder launches(profile, host_waits);
  std::vector<std::pair<std::size_t, std::size_t>> order;
  for (std::size_t i = 0; i < collectives.size(); ++i) {
    const DeviceTask& task = profile.tasks[collectives[i].origin];
    collectives[i].ties.blocked = computing.blocked_by(task.device);
    collectives[i].ties.stream = task.stream;
    if (task.launch != kNoLaunch) order.emplace_back(launches.place_of(task.launch), i);
  }
  std::ranges::sort(order);
  std::optional<std::size_t> before;
  for (const auto& [place, index] : order) {
    Collective& collective = collectives[index];
    launches.describe(place, std::exchange(before, place), collective.ties);
    collective.ties.released = std::min(collective.ties.released, collective.time.start);
  }
}

void tie_to_host(const Profile& profile, std::span<const CollectiveKind> kinds,
                 std::span<Collective> collectives) {
  constexpr double kSlack = 0.5;
  const IntervalSet waits(profile.host_waits);
  for (Collective& one : collectives) {
    if (const auto& tracking = profile.host_collectives[one.origin].tracking)
      one.ties.blocked = tracking->blocked;
    if (profile.host_waits.empty()) continue;
    one.ties.blocked = pause_until_end(waits.pieces_in(one.time), one.time, kSlack);
    // One that begins while the host waits may have been queued for a free thread since before.
    const auto wait = waits.piece_at(one.time.start);
    if (wait && !has_one_partner(kinds[one.kind].operation)) one.ties.released = wait->start;
  }
}

}  // namespace

void find_dependencies(const Profile& profile, std::span<const CollectiveKind> kinds,
                       std::span<Collective> collectives) {
  if (collectives.empty()) return;
  for (Collective& one : collectives)
    one.ties = {.launched = one.time.start, .released = one.time.start, .blocked = one.time};
  if (kinds[collectives.front().kind].timing == Timing::kOnDevice) {
    tie_to_device(profile, collectives);
  } else {
    tie_to_host(profile, kinds, collectives);
  }
}

}  // namespace stepwatch

#include "analysis/graph/chain.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace stepwatch {
namespace {

/// A collective that starts within this of another's end was waiting for it.
constexpr Nanos kHandOver = 50'000;
constexpr std::uint32_t kMostInFlight = 32;

/// How much of `time` the intervals cover. They are in the order of their starts, and those that
/// have been passed are dropped.
Nanos cover(std::span<const Interval>& intervals, Interval time) {
  while (!intervals.empty() && intervals.front().end <= time.start)
    intervals = intervals.subspan(1);
  Nanos covered = 0;
  for (const Interval one : intervals) {
    if (one.start >= time.end) break;
    const Interval shared{std::max(one.start, time.start), std::min(one.end, time.end)};
    if (shared.length() <= 0) continue;
    covered += shared.length();
    time.start = shared.end;
  }
  return covered;
}

/// Whether `own` could not start before `other` had ended.
bool has_held(const Exchange& other, const Exchange& own) {
  const Nanos after = own.time.start - other.time.end;
  if (own.ties.released >= other.time.end || own.time.end <= other.time.end) return false;
  const Nanos queued = own.time.start - own.ties.released;
  // A thread takes longer to take over than a stream does.
  if (after > std::max(kHandOver, own.ties.stream == kNoStream ? queued / 10 : 0)) return false;
  const auto blocked = other.ties.blocked;
  if (!blocked) return after >= 0 && queued > kHandOver;
  // Times of two streams can overlap a little where the events did not.
  return -after <= (own.time.start - blocked->start) / 10;
}

/// Whether the rank, blocked by `other`, stays so after `own` has ended. It then need not have been
/// waiting for `own` at all.
bool outlasts(const Exchange& other, Interval own) {
  const auto blocked = other.ties.blocked;
  return blocked && blocked->start < own.end && blocked->end - own.end > kHandOver;
}

}  // namespace

bool Chain::load(const Timeline& timeline, std::size_t lane, std::size_t round) {
  const std::optional<Interval> window = timeline.window(lane, round);
  if (!window) return false;
  window_ = *window;
  timeline.load(lane, round, exchanges_);
  find_queues();
  place_points();
  const std::vector<Interval>& gaps = timeline.rank(lane).by_step.gaps;
  const auto first = timeline.is_of_sums()
                         ? gaps.end()
                         : std::ranges::upper_bound(gaps, window_.start, {}, &Interval::end);
  measure({first, gaps.end()}, timeline.waiting_slots(lane));
  return true;
}

void Chain::find_queues() {
  queues_.assign(exchanges_.size(), {});
  for (std::uint32_t i = 0; i < exchanges_.size(); ++i) {
    const Exchange& own = exchanges_[i];
    auto& [stream_before, held_by] = queues_[i];
    for (std::uint32_t back = 1; back <= std::min(i, kMostInFlight); ++back) {
      const std::uint32_t before = i - back;
      const Exchange& other = exchanges_[before];
      if (!stream_before && other.time.end <= own.time.start && own.ties.stream != kNoStream &&
          other.ties.stream == own.ties.stream)
        stream_before = before;
      if (has_held(other, own) && (!held_by || other.time.end > exchanges_[*held_by].time.end))
        held_by = before;
    }
  }
}

void Chain::place_points() {
  using enum Point::Kind;
  points_.clear();
  blocked_.clear();
  const auto inside = [&](Nanos time) { return std::clamp(time, window_.start, window_.end); };
  for (std::uint32_t i = 0; i < exchanges_.size(); ++i) {
    Dependencies& ties = exchanges_[i].ties;
    const Nanos issued = inside(queues_[i].held_by ? ties.released : exchanges_[i].time.start);
    points_.push_back({issued, kIssue, i});
    if (ties.follows_idle) points_.push_back({std::min(inside(ties.launched), issued), kLaunch, i});
    if (ties.blocked) ties.blocked = {inside(ties.blocked->start), inside(ties.blocked->end)};
    if (ties.blocked && ties.blocked->end <= issued) ties.blocked.reset();
    if (!ties.blocked) continue;
    blocked_.push_back(*ties.blocked);
  }
  for (std::uint32_t i = 0; i < exchanges_.size(); ++i) {
    const auto blocked = exchanges_[i].ties.blocked;
    if (!blocked) continue;
    const std::size_t first = i - std::min(i, kMostInFlight);
    const auto around = std::span(exchanges_)
                            .subspan(first, std::min<std::size_t>(exchanges_.size() - first,
                                                                  std::size_t{2} * kMostInFlight));
    const bool is_outlasted = std::ranges::any_of(
        around, [&](const Exchange& other) { return outlasts(other, *blocked); });
    if (!is_outlasted || exchanges_[i].is_receive) points_.push_back({blocked->end, kJoin, i});
  }
  join_hidden_receives();
  points_.push_back({window_.end, kEnd});
  std::ranges::sort(points_, {},
                    [](const Point& one) { return std::tuple(one.time, one.kind, one.exchange); });
  std::ranges::sort(blocked_);
}

/// Where a receive that came in time is needed cannot be seen. It is no later than the next send.
void Chain::join_hidden_receives() {
  for (std::uint32_t i = 0; i < exchanges_.size(); ++i) {
    const Exchange& own = exchanges_[i];
    if (!own.is_receive || own.ties.blocked) continue;
    const auto next = std::ranges::find_if(
        exchanges_.begin() + i + 1, exchanges_.end(), [&](const Exchange& one) {
          return one.ties.released >= own.time.end && one.ties.released > own.time.start;
        });
    if (next != exchanges_.end() && window_.contains(next->ties.released))
      points_.push_back({next->ties.released, Point::Kind::kJoin, i});
  }
}

void Chain::measure(std::span<const Interval> gaps, const std::set<std::size_t>& waiting_slots) {
  slots_.assign(1, {});
  std::span<const Interval> blocked = blocked_;
  Nanos now = window_.start;
  Nanos blocked_for = 0;
  for (Point& point : points_) {
    const Interval time{std::exchange(now, point.time), point.time};
    const Nanos still = cover(blocked, time);
    const Nanos gap = std::min(cover(gaps, time), time.length() - still);
    point.slot = static_cast<std::uint32_t>(slots_.size() - 1);
    point.work = time.length() - still - gap;
    point.gap = gap > 0 && waiting_slots.contains(point.slot) ? 0 : gap;
    const bool resumes =
        point.kind == Point::Kind::kJoin && exchanges_[point.exchange].ties.blocked;
    point.blocked_for = blocked_for = resumes ? 0 : blocked_for + still;
    Slot& slot = slots_.back();
    slot.work += static_cast<double>(point.work);
    slot.gap += static_cast<double>(point.gap);
    if (point.kind != Point::Kind::kIssue) continue;
    const Exchange& exchange = exchanges_[point.exchange];
    slot.launching = static_cast<double>(exchange.ties.launching);
    slot.bytes = static_cast<double>(exchange.bytes);
    slot.end = point.time;
    slots_.emplace_back();
  }
}

}  // namespace stepwatch

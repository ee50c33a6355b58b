#include "runtime/recorder/device/stream_clocks.h"

#include <algorithm>
#include <atomic>
#include <cassert>

#include "runtime/recorder/events/clock.h"

namespace stepwatch::recorder::device {
namespace {

/// A float of milliseconds has steps of a quarter of a microsecond here, and coarser ones beyond.
constexpr std::int64_t kRenewAnchorAfter = 2'000'000'000;
/// Each holds an event as its anchor.
constexpr std::size_t kMostStreams = 128;

constinit std::atomic<std::uint64_t> timelines_begun = 0;

}  // namespace

bool StreamClocks::put(Stream stream, recording::MarkerId id) {
  const std::optional<Context> context = driver_->context_of(stream);
  if (!context) return false;
  Event event = nullptr;
  std::unique_lock lock(mutex_);
  Pool& pool = pools_[*context];
  if (!pool.spare.empty()) {
    event = pool.spare.back();
    pool.spare.pop_back();
  } else if (pool.size < driver_->most_events()) {
    ++pool.size;
  } else {
    return false;
  }
  lock.unlock();
  const bool is_recorded = driver_->record(*context, stream, event);
  lock.lock();
  if (is_recorded) {
    arrivals_.push_back({{*context, stream}, id, event});
  } else {
    failed_.emplace_back(*context, event);
  }
  return is_recorded;
}

void StreamClocks::release(Context context, Event event, bool is_sound) {
  const bool is_kept = is_sound && driver_->reuses_events();
  if (!is_kept && event != nullptr) driver_->destroy(event);
  const std::scoped_lock lock(mutex_);
  Pool& pool = pools_[context];
  assert(pool.spare.size() < pool.size);
  if (is_kept) {
    pool.spare.push_back(event);
  } else {
    --pool.size;
  }
}

void StreamClocks::read(StreamState& timeline, const Marker& marker, PollResult& result) {
  Context context = marker.key.first;
  const std::optional<std::int64_t> elapsed =
      timeline.anchor != nullptr ? driver_->elapsed(timeline.anchor, marker.event) : std::nullopt;
  if (elapsed && *elapsed < kRenewAnchorAfter) {
    result.times.push_back({marker.id, timeline.anchor_time + *elapsed, timeline.number});
    return release(context, marker.event, true);
  }
  if (timeline.anchor != nullptr) {
    release(context, timeline.anchor, elapsed.has_value());
    result.lost += elapsed ? 0 : 1;
  }
  // Without a link to the earlier markers, this one begins a timeline of its own.
  if (!elapsed) timeline.number = ++timelines_begun;
  timeline.anchor = marker.event;
  timeline.anchor_time = elapsed ? timeline.anchor_time + *elapsed : 0;
  result.times.push_back({marker.id, timeline.anchor_time, timeline.number});
}

void StreamClocks::forget_idle_streams() {
  while (timelines_.size() > kMostStreams) {
    const auto idlest = std::ranges::min_element(
        timelines_, {}, [](const auto& entry) { return entry.second.last_poll_used; });
    const auto& [key, timeline] = *idlest;
    if (!timeline.pending.empty()) return;
    driver_->enter(key.first);
    if (timeline.anchor != nullptr) release(key.first, timeline.anchor, true);
    timelines_.erase(idlest);
  }
}

void StreamClocks::poll(PollResult& result) {
  std::unique_lock lock(mutex_);
  const auto arrivals = std::exchange(arrivals_, {});
  const auto failed = std::exchange(failed_, {});
  lock.unlock();
  for (const auto& [context, event] : failed) {
    driver_->enter(context);
    release(context, event, false);
  }
  for (const Marker& marker : arrivals) timelines_[marker.key].pending.push_back(marker);

  ++polls_;
  for (auto& [key, timeline] : timelines_) {
    if (timeline.pending.empty()) continue;
    timeline.last_poll_used = polls_;
    driver_->enter(key.first);
    std::optional<recording::PollRecord> latest;
    for (; !timeline.pending.empty(); timeline.pending.pop_front()) {
      const Marker& marker = timeline.pending.front();
      const Progress progress = driver_->poll(marker.event);
      if (progress == Progress::kPending) break;
      if (progress == Progress::kDone) {
        latest = {marker.id, now()};
        read(timeline, marker, result);
      } else {
        release(key.first, marker.event, false);
        ++result.lost;
      }
    }
    if (latest) result.latest.push_back(*latest);
    result.has_pending |= !timeline.pending.empty();
  }
  forget_idle_streams();
}

}  // namespace stepwatch::recorder::device

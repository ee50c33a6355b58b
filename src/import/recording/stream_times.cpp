#include "import/recording/stream_times.h"

#include <algorithm>
#include <cstdlib>

namespace stepwatch::recording {
namespace {

/// What a bound still says at another time. Two crystals drift apart by under a part in 10,000.
Nanos carry(std::pair<Nanos, Nanos> bound, Nanos time) {
  return clamp_time(bound.second + std::abs(time - bound.first) / 10'000);
}

}  // namespace

void StreamTimes::Ceiling::tighten() {
  const auto sweep = [](auto first, const auto& last) {
    for (auto next = first + 1; next != last; ++first, ++next)
      next->second = std::min(next->second, carry(*first, next->first));
  };
  if (bounds_.empty()) return;
  std::ranges::sort(bounds_);
  sweep(bounds_.begin(), bounds_.end());
  sweep(bounds_.rbegin(), bounds_.rend());
}

Nanos StreamTimes::Ceiling::at(Nanos time) const {
  const auto after = std::ranges::lower_bound(bounds_, std::pair(time, -kMaxTime));
  return std::min(after != bounds_.end() ? carry(*after, time) : kMaxTime,
                  after != bounds_.begin() ? carry(after[-1], time) : kMaxTime);
}

void StreamTimes::conclude() {
  std::ranges::sort(times_, {}, &DeviceTimeRecord::marker);
  for (const auto& [marker, time] : std::exchange(latest_, {})) {
    if (const DeviceTimeRecord* passed = find(marker))
      offsets_[passed->stream].ahead.add(passed->time, clamp_time(time - passed->time));
  }
  for (const auto& [marker, time] : std::exchange(earliest_, {})) {
    if (const DeviceTimeRecord* passed = find(marker))
      offsets_[passed->stream].behind.add(passed->time, clamp_time(passed->time - time));
  }
  for (auto& [stream, offset] : offsets_) {
    offset.ahead.tighten();
    offset.behind.tighten();
  }
}

const DeviceTimeRecord* StreamTimes::find(MarkerId marker) const {
  const auto found = std::ranges::lower_bound(times_, marker, {}, &DeviceTimeRecord::marker);
  return found != times_.end() && found->marker == marker ? &*found : nullptr;
}

std::optional<Nanos> StreamTimes::between(MarkerId from, MarkerId to) const {
  const DeviceTimeRecord* start = find(from);
  const DeviceTimeRecord* end = find(to);
  if (start == nullptr || end == nullptr || start->stream != end->stream) return std::nullopt;
  return std::max<Nanos>(0, end->time - start->time);
}

std::optional<Nanos> StreamTimes::at(MarkerId marker) const {
  const DeviceTimeRecord* passed = find(marker);
  if (passed == nullptr) return std::nullopt;
  const auto offset = offsets_.find(passed->stream);
  if (offset == offsets_.end()) return std::nullopt;
  // Bounds that lie further apart than the polls are off for show a device that never idles.
  constexpr Nanos kLatePoll = 10'000'000;
  const Nanos least = -offset->second.behind.at(passed->time);
  const Nanos most = offset->second.ahead.at(passed->time);
  if (most == kMaxTime) return std::nullopt;
  return clamp_time(passed->time + (least == -kMaxTime ? most : std::max(least, most - kLatePoll)));
}

std::optional<std::uint64_t> StreamTimes::stream_of(MarkerId marker) const {
  const DeviceTimeRecord* passed = find(marker);
  return passed != nullptr ? std::optional(passed->stream) : std::nullopt;
}

}  // namespace stepwatch::recording

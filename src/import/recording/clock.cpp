#include "import/recording/clock.h"

#include <algorithm>

namespace stepwatch::recording {
namespace {

bool is_whole(const Anchor& anchor) {
  const auto is_plausible = [](Nanos time) { return time >= 0 && time <= kMaxTime; };
  return anchor.check == anchor.checksum() && is_plausible(anchor.monotonic) &&
         is_plausible(anchor.wall);
}

}  // namespace

std::uint64_t Clock::rate_between(const Segment& from, const Segment& to) {
  if (from.ticks == to.ticks) return std::uint64_t{1} << kRateBits;
  const Wide rate = (static_cast<Wide>(to.time - from.time) << kRateBits) / (to.ticks - from.ticks);
  return static_cast<std::uint64_t>(std::min<Wide>(rate, UINT64_MAX));
}

Clock::Clock(const Header& header) {
  std::vector<Anchor> anchors = {header.first_anchor};
  anchors.insert(anchors.end(), header.recent_anchors.begin(), header.recent_anchors.end());
  anchors.insert(anchors.end(), header.sparse_anchors.begin(), header.sparse_anchors.end());
  std::erase_if(anchors, [](const Anchor& anchor) { return !is_whole(anchor); });
  if (anchors.empty()) return;
  std::ranges::stable_sort(anchors, {}, &Anchor::ticks);

  // The wall clock is likelier to be right late than early, as after a boot.
  const Anchor& latest = anchors.back();
  for (const Anchor& anchor : anchors) {
    if (anchor.monotonic > latest.monotonic) continue;
    const Nanos time = std::max<Nanos>(0, latest.wall - (latest.monotonic - anchor.monotonic));
    if (segments_.empty() ||
        (anchor.ticks > segments_.back().ticks && time > segments_.back().time)) {
      segments_.push_back({.ticks = anchor.ticks, .time = time});
    }
  }
  for (std::size_t i = 0; i + 1 < segments_.size(); ++i) {
    segments_[i].length = segments_[i + 1].ticks - segments_[i].ticks;
    segments_[i].rate = rate_between(segments_[i], segments_[i + 1]);
  }
  // Beyond the last anchor the mean rate holds, as far as there are valid times.
  Segment& last = segments_.back();
  last.rate = std::max<std::uint64_t>(1, rate_between(segments_.front(), last));
  last.length = static_cast<Ticks>(std::min<Wide>(
      (static_cast<Wide>(kMaxTime - last.time) << kRateBits) / last.rate, UINT64_MAX - last.ticks));
}

Clock::Segment Clock::segment_at(Ticks ticks) const {
  const auto after = std::ranges::upper_bound(segments_, ticks, {}, &Segment::ticks);
  if (after == segments_.begin()) return {ticks, 1, segments_.front().time};
  return (after - 1)->contains(ticks) ? *(after - 1) : Segment{ticks, 1, kMaxTime};
}

}  // namespace stepwatch::recording

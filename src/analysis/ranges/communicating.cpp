#include "analysis/ranges/communicating.h"

#include <algorithm>
#include <map>

namespace stepwatch {

Communicating::Communicating(const Profile& profile, std::span<const Collective> collectives,
                             std::span<const CollectiveKind> kinds) {
  std::vector<Interval> times;
  // The legs of a batch share one wait.
  std::map<Nanos, Nanos> waits;
  for (const Collective& one : collectives) {
    const auto tracking =
        kinds[one.kind].is_tracked ? profile.host_collectives[one.origin].tracking : std::nullopt;
    times.push_back(tracking ? tracking->call : one.time);
    if (tracking && tracking->is_on_stream)
      waits[tracking->call.start] = tracking->blocked.value_or(Interval{}).length();
  }
  on_host_ = IntervalSet(std::move(times));
  for (const auto& [call, length] : waits) {
    calls_.push_back(call);
    totals_.push_back(saturating_add(totals_.back(), length));
  }
}

Nanos Communicating::on_stream(Interval range) const {
  const auto before = [&](Nanos time) {
    return totals_[std::ranges::lower_bound(calls_, time) - calls_.begin()];
  };
  return before(range.end) - before(range.start);
}

}  // namespace stepwatch

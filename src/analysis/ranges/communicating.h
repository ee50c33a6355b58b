#pragma once

#include <span>
#include <vector>

#include "analysis/comm/collective.h"
#include "base/interval_set.h"

namespace stepwatch {

/// Tells how much of a range was communication.
class Communicating {
 public:
  Communicating(const Profile& profile, std::span<const Collective> collectives,
                std::span<const CollectiveKind> kinds);

  Nanos on_host(Interval range) const { return on_host_.overlap(range); }
  /// The times around `time` in which the host is in no collective.
  Interval quiet_around(Nanos time) const { return on_host_.gap_around(time); }
  /// How long the stream stood still in the waits that the host queued during the range.
  Nanos on_stream(Interval range) const;

 private:
  IntervalSet on_host_{{}};
  /// When the host queued each wait, in order.
  std::vector<Nanos> calls_;
  /// How long the waits before each were, and last of all of them.
  std::vector<Nanos> totals_ = {0};
};

}  // namespace stepwatch

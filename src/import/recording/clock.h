#pragma once

#include <cstdint>
#include <vector>

#include "base/time.h"
#include "format/recording.h"

namespace stepwatch::recording {

/// Turns a process's ticks into wall time, in straight lines from anchor to anchor. The lines
/// follow the monotonic clock, so setting the wall clock changes no duration.
class Clock {
  __extension__ using Wide = unsigned __int128;
  static constexpr int kRateBits = 48;

 public:
  struct Segment {
    Ticks ticks = 0;
    Ticks length = 0;
    Nanos time = 0;
    /// Nanoseconds per tick, in fixed point.
    std::uint64_t rate = 0;

    bool contains(Ticks when) const { return when - ticks < length; }
    Nanos at(Ticks when) const {
      return time + static_cast<Nanos>(Wide{when - ticks} * rate >> kRateBits);
    }
  };

  explicit Clock(const Header& header);

  /// False if no anchor is whole.
  bool is_set() const { return !segments_.empty(); }

  // The rest needs it to be set.

  /// From the first anchor to the last heartbeat.
  Interval lifetime() const { return {segments_.front().time, segments_.back().time}; }

  /// A later tick never has an earlier time.
  Nanos at(Ticks ticks) const { return segment_at(ticks).at(ticks); }
  Segment segment_at(Ticks ticks) const;

 private:
  static std::uint64_t rate_between(const Segment& from, const Segment& to);

  std::vector<Segment> segments_;
};

}  // namespace stepwatch::recording

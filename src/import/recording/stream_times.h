#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/time.h"
#include "format/recording.h"

namespace stepwatch::recording {

/// When a process's devices passed its markers.
///
/// Each stream has a clock of its own, with an unknown zero, which two kinds of bound close in on.
/// A marker is passed after it was put, which is tight whenever the device idles. And it is passed
/// before a poll sees it, which is loose by a part of the polls' period, however far the host runs
/// ahead.
class StreamTimes {
 public:
  void add(const DeviceTimeRecord& record) { times_.push_back(record); }
  /// The marker was passed no sooner, or no later, than `time` by the host's clock.
  void add_earliest(MarkerId marker, Nanos time) { earliest_.emplace_back(marker, time); }
  void add_latest(MarkerId marker, Nanos time) { latest_.emplace_back(marker, time); }
  /// Takes in what has been added so far.
  void conclude();

  /// Empty unless both markers were read, on one stream.
  std::optional<Nanos> between(MarkerId from, MarkerId to) const;
  /// By the host's clock. Empty if the marker was not read.
  std::optional<Nanos> at(MarkerId marker) const;
  std::optional<std::uint64_t> stream_of(MarkerId marker) const;

 private:
  /// Upper bounds on a figure that drifts slowly, by the time of a stream's clock.
  class Ceiling {
   public:
    void add(Nanos time, Nanos most) { bounds_.emplace_back(time, most); }
    void tighten();
    /// kMaxTime without any bound.
    Nanos at(Nanos time) const;

   private:
    std::vector<std::pair<Nanos, Nanos>> bounds_;
  };
  /// Of how far the host's clock is ahead of the stream's, and of how far it is behind.
  struct Offset {
    Ceiling ahead;
    Ceiling behind;
  };

  const DeviceTimeRecord* find(MarkerId marker) const;

  /// In the order of their markers.
  std::vector<DeviceTimeRecord> times_;
  std::vector<std::pair<MarkerId, Nanos>> earliest_;
  std::vector<std::pair<MarkerId, Nanos>> latest_;
  std::map<std::uint64_t, Offset> offsets_;
};

}  // namespace stepwatch::recording

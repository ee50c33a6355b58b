#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/graph/timeline.h"

namespace stepwatch {

/// The work between two collectives of a rank, in nanoseconds. Replicas have the same slots.
struct Slot {
  double work = 0;
  /// More of it, in which neither the device nor any range shows what the rank did.
  double gap = 0;
  /// The host's time for launching it, which a device that is behind hides.
  double launching = 0;
  /// Of the collective that follows; 0 if unknown.
  double bytes = 0;
  /// When that collective was issued, by the host's clock.
  Nanos end = kMaxTime;

  double total() const { return work + gap; }
};

/// One window of one rank as a single line of work, with the points at which it lets a collective
/// go or waits for one. All of the window is work but the time in which the rank is blocked. So a
/// device that idles for its host works, as far as other ranks are concerned.
class Chain {
 public:
  struct Point {
    /// In their order at one time.
    enum class Kind : std::uint8_t { kJoin, kLaunch, kIssue, kEnd };

    Nanos time = 0;
    Kind kind = Kind::kEnd;
    std::uint32_t exchange = 0;
    // What lies between the point before and this one.
    std::uint32_t slot = 0;
    Nanos work = 0;
    Nanos gap = 0;
    /// How long the rank has been blocked, by a collective that it has yet to join.
    Nanos blocked_for = 0;
  };

  /// What an exchange follows, other than its rank's work.
  struct Queue {
    std::optional<std::uint32_t> stream_before;
    /// The one whose end let it start.
    std::optional<std::uint32_t> held_by;
  };

  /// Returns false if the lane lacks the round.
  bool load(const Timeline& timeline, std::size_t lane, std::size_t round);

  Interval window() const { return window_; }
  const std::vector<Exchange>& exchanges() const { return exchanges_; }
  const std::vector<Queue>& queues() const { return queues_; }
  /// In the order of time.
  const std::vector<Point>& points() const { return points_; }
  const std::vector<Slot>& slots() const { return slots_; }

 private:
  void find_queues();
  void place_points();
  void join_hidden_receives();
  void measure(std::span<const Interval> gaps, const std::set<std::size_t>& waiting_slots);

  Interval window_;
  std::vector<Exchange> exchanges_;
  std::vector<Queue> queues_;
  std::vector<Point> points_;
  std::vector<Slot> slots_;
  std::vector<Interval> blocked_;
};

}  // namespace stepwatch

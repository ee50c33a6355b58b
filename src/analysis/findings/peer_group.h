#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analysis/findings/excess.h"
#include "analysis/findings/peers.h"
#include "analysis/findings/verdict.h"

namespace stepwatch {

/// The ways in which a range can show that it is slow.
enum class Measure : std::uint8_t {
  /// The device's busy time without communication.
  kDeviceWork,
  kHost,
  /// For the range in which the peers wait, whose host time is therefore the same on all.
  kHostWithoutCommunication,
  /// For inputs that have stream markers but no kernels.
  kDeviceWithoutCommunication,
};

/// The times of some peers in some steps, laid out for comparison.
class PeerGroup {
 public:
  PeerGroup(const Job& job, Peers peers, std::span<const StepId> steps);

  std::size_t size() const { return peers_.size(); }
  const JobRank& peer(std::size_t index) const { return *peers_[index]; }
  std::span<const StepId> steps() const { return steps_; }
  const QualifiedName& name_of(std::uint32_t range) const { return job_->name_table.ranges[range]; }

  /// Null if the peer lacks the step, or the range in it.
  const StepFigures* figures(RankStep spot) const {
    return peers_[spot.peer]->find_step(steps_[spot.step]);
  }
  const RangeCell* cell(RankStep spot, std::uint32_t range) const {
    return peers_[spot.peer]->find_cell(steps_[spot.step], range);
  }

  /// Every step that the peer has.
  std::vector<RankStep> spots_of(std::size_t peer) const;

  /// The mean length of a step, which lasts until the last peer is through.
  double step_length() const { return step_length_; }

  /// Whether enough communication was recorded for `work` to leave the waiting out.
  bool sees_waiting() const { return sees_waiting_; }

  std::optional<Blindness> blindness() const { return blindness_; }

  /// Each step's length, with any gap before it, less the time spent waiting for others.
  const PeerTimes& work() const { return work_; }
  PeerTimes times_in(std::uint32_t range, Measure measure) const;

  /// The ranges that take at least `least` by some measure, on average over `spots`. Those that
  /// are the waiting itself are left out.
  std::vector<std::uint32_t> ranges_over(double least, std::span<const RankStep> spots) const;

 private:
  template <class Time>
  PeerTimes tabulate(Time time) const;
  double time_in_waiting_ranges(RankStep spot) const;
  std::optional<Blindness> find_blindness(std::span<const RankStep> spots) const;
  PeerTimes measure_work() const;

  const Job* job_;
  Peers peers_;
  std::span<const StepId> steps_;
  double step_length_ = 0;
  bool sees_waiting_ = false;
  std::optional<Blindness> blindness_;
  /// Where no collectives were recorded, the user's own ranges around them.
  std::vector<std::uint32_t> waiting_ranges_;
  PeerTimes work_;
};

}  // namespace stepwatch

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analysis/findings/excess.h"
#include "analysis/findings/waiting.h"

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
  /// A rank can be its own peer, in other steps. All have as many. In a capture without steps, each
  /// is an equal part of the whole.
  struct Peer {
    const JobRank* rank = nullptr;
    std::span<const std::optional<StepId>> steps;
  };

  PeerGroup(const Job& job, std::vector<Peer> peers, PeerTimes work, double step_length);

  std::size_t size() const { return peers_.size(); }
  const JobRank& peer(std::size_t index) const { return *peers_[index].rank; }
  std::optional<StepId> step_at(RankStep spot) const { return peers_[spot.peer].steps[spot.step]; }
  bool has_steps() const { return step_at({}).has_value(); }
  const QualifiedName& name_of(std::uint32_t range) const { return job_->name_table.ranges[range]; }

  /// Nothing if the peer lacks the step, or the range in it.
  const StepFigures* figures(RankStep spot) const {
    return peer(spot.peer).find_step(step_at(spot));
  }
  std::optional<RangeCell> cell(RankStep spot, std::uint32_t range) const {
    return peer(spot.peer).find_cell(step_at(spot), range);
  }

  /// Every step in which the peer's work is known.
  std::vector<RankStep> spots_of(std::size_t peer) const;

  double step_length() const { return step_length_; }

  const PeerTimes& work() const { return work_; }
  PeerTimes times_in(std::uint32_t range, Measure measure) const;
  /// Zero without a device.
  PeerTimes compute_times() const;

  /// The ranges that take at least `least` by some measure, on average over `spots`. Those that
  /// are the waiting itself are left out, and so are modules unless all the spots have those.
  std::vector<std::uint32_t> ranges_over(double least, std::span<const RankStep> spots,
                                         bool with_modules = false) const;

  bool is_module(std::uint32_t range) const { return name_of(range).domain == kModuleDomain; }
  /// Whether the step is one in which the recorder timed the peers' modules.
  bool has_modules(RankStep spot) const;
  /// Whether the recorder has timed their waits on a stream, which the ranges there then leave out.
  bool waits_on_stream(RankStep spot) const;

 private:
  RangeCells::Span cells_at(RankStep spot) const;
  template <class Time>
  PeerTimes tabulate(Time time) const;
  double part_of_whole() const {
    return has_steps() ? 1 : 1 / static_cast<double>(peers_.front().steps.size() + 1);
  }

  const Job* job_;
  std::vector<Peer> peers_;
  PeerTimes work_;
  double step_length_;
  Waiting waiting_;
};

}  // namespace stepwatch

#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "table/statistics.h"

namespace stepwatch {

/// A time for each peer and step, or kUnknown.
using PeerTimes = std::vector<std::vector<double>>;

/// A peer and a step, as indices into an Excess.
struct RankStep {
  std::size_t peer = 0;
  std::size_t step = 0;
};

/// By how much each peer exceeds the others in each step, and how much of that is noise.
/// Comparing within a step cancels whatever slows all ranks alike.
class Excess {
 public:
  /// A peer that is `suspect` is no part of what others are measured against.
  explicit Excess(PeerTimes times, const std::vector<bool>& suspect = {});

  std::size_t peers() const { return times_.size(); }
  std::size_t steps() const { return times_.front().size(); }

  /// The peer's time less the median of the others'. NaN if unknown.
  double at(std::size_t peer, std::size_t step) const { return excess_[peer][step]; }
  double baseline(std::size_t peer, std::size_t step) const {
    return times_[peer][step] - at(peer, step);
  }

  /// The known excesses at some spots, or of a peer.
  std::vector<double> at(std::span<const RankStep> spots) const;
  std::vector<double> of(std::size_t peer) const;
  /// Their mean without the highest and lowest fifth.
  double typical(std::size_t peer) const { return typical_[peer]; }

  /// The deviation of an excess from step to step, enlarged where few steps leave it uncertain.
  double noise() const { return noise_; }
  /// The standard error of `typical`.
  double error(std::size_t peer) const;

  /// Whether the peer exceeds the others step after step, by at least `least`, and by more than
  /// chance would make any of `tests` such series.
  bool is_always_high(std::size_t peer, double least, std::size_t tests) const;

 private:
  void compare_step(std::size_t step, const std::vector<bool>& suspect);

  PeerTimes times_;
  PeerTimes excess_;
  std::vector<double> typical_;
  double noise_ = 0;
  /// How far the typical excesses of ordinary peers lie apart.
  double spread_ = 0;
};

}  // namespace stepwatch

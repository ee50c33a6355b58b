#include "analyze/verdict/suspects.h"

#include <algorithm>

#include "analyze/verdict/culprit.h"

namespace stepwatch {
namespace {

class Detective {
 public:
  Detective(const PeerGroup& group, const Excess& work, std::size_t job_ranks)
      : group_(&group),
        work_(&work),
        ranges_(group, {}),
        job_ranks_(job_ranks),
        least_(kLeastShare * group.step_length()) {}

  Suspects run() {
    Suspects suspects;
    std::vector<bool> is_slow(group_->size());
    for (std::size_t peer = 0; peer < group_->size(); ++peer) {
      if (auto suspect = examine(peer)) {
        suspects.slow.push_back(std::move(*suspect));
        is_slow[peer] = true;
      }
    }
    // Measured against a slow peer, the others would show its spikes upside down, or hide theirs.
    const Excess among_rest(group_->work(), is_slow);
    Spikes spikes = find_spikes(among_rest, 2 * least_, is_slow);
    for (std::vector<Spot>& spots : spikes.habitual) {
      double lost = 0;
      for (const Spot spot : spots) lost += among_rest.at(spot.peer, spot.step);
      if (lost < least_ * static_cast<double>(work_->steps())) continue;
      suspects.slow.push_back({spots.front().peer, false, std::move(spots)});
    }
    suspects.stalls = std::move(spikes.scattered);
    return suspects;
  }

 private:
  std::optional<Suspect> examine(std::size_t peer) {
    if (work_->is_always_high(peer, least_, job_ranks_)) return with_slow_steps(peer);
    if (group_->sees_waiting() && work_->typical(peer) < least_ / 2) return std::nullopt;

    // One range can be quiet enough to show what the noise of the whole step hides.
    const std::vector<Spot> spots = group_->spots_of(peer);
    const std::vector<std::uint32_t> ranges = group_->ranges_over(least_, spots);
    for (const Measure measure : {Measure::kDeviceWork, Measure::kHost}) {
      for (const std::uint32_t range : ranges) {
        const Excess& excess = ranges_.of(range, measure);
        if (!excess.is_always_high(peer, least_, 2 * ranges.size() * job_ranks_)) continue;
        if (work_->typical(peer) >= excess.typical(peer) / 2) return Suspect{peer, true, spots};
        if (!group_->sees_waiting() && is_not_waiting(peer, range, measure, ranges)) {
          return Suspect{peer, true, spots, std::pair(range, measure)};
        }
      }
    }
    return std::nullopt;
  }

  /// A rank that is far too slow in most steps, and plainly fine in others, is not always slow.
  Suspect with_slow_steps(std::size_t peer) const {
    Suspect suspect{peer, true, group_->spots_of(peer)};
    const double typical = work_->typical(peer);
    if (typical < 8 * work_->noise()) return suspect;
    const auto is_fine = [&](Spot spot) {
      return work_->at(peer, spot.step) <
             std::min(typical / 4, std::max(least_, 2 * work_->noise()));
    };
    if (std::ranges::count_if(suspect.spots, is_fine) > 1) {
      std::erase_if(suspect.spots, is_fine);
      suspect.is_always_slow = false;
    }
    return suspect;
  }

  /// With no communication recorded, a long range is work or else waiting. A device's kernels are
  /// work. On the host, the wait comes after the work that causes it, so the range must end before
  /// any range in which this peer saves the time again.
  bool is_not_waiting(std::size_t peer, std::uint32_t range, Measure measure,
                      std::span<const std::uint32_t> others) {
    if (measure == Measure::kDeviceWork) return true;
    const double lost = ranges_.of(range, measure).typical(peer);
    const auto finish = [&](std::uint32_t of_range) {
      std::vector<double> ends;
      for (const Spot spot : group_->spots_of(peer)) {
        if (const RangeCell* cell = group_->cell(spot, of_range))
          ends.push_back(static_cast<double>(cell->finish));
      }
      return trimmed_mean(std::move(ends));
    };
    return std::ranges::none_of(others, [&](std::uint32_t other) {
      return ranges_.of(other, measure).typical(peer) < -lost / 4 && finish(other) < finish(range);
    });
  }

  const PeerGroup* group_;
  const Excess* work_;
  RangeExcesses ranges_;
  std::size_t job_ranks_;
  double least_;
};

}  // namespace

Suspects find_suspects(const PeerGroup& group, const Excess& work, std::size_t job_ranks) {
  return Detective(group, work, job_ranks).run();
}

}  // namespace stepwatch

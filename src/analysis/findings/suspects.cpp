#include "analysis/findings/suspects.h"

#include <algorithm>
#include <cmath>

#include "analysis/findings/culprit.h"
#include "analysis/findings/spikes.h"
#include "analysis/findings/two_levels.h"

namespace stepwatch {
namespace {

/// For two levels. The odds pay for every choice of steps, so false alarms are rarer than this.
constexpr double kFalseLevelAlarms = 0.003;

double mean_at(const Excess& excess, std::span<const RankStep> spots) {
  return mean(excess.at(spots));
}

class StragglerDetector {
 public:
  StragglerDetector(const PeerGroup& group, std::size_t job_ranks)
      : group_(&group),
        ranges_(group, {}),
        work_(&ranges_.work()),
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
    for (std::vector<RankStep>& spots : spikes.habitual) {
      double lost = 0;
      for (const RankStep spot : spots) lost += among_rest.at(spot.peer, spot.step);
      if (!is_costly(lost, spots)) continue;
      suspects.slow.push_back({spots.front().peer, false, std::move(spots)});
    }
    suspects.stalls = std::move(spikes.scattered);
    return suspects;
  }

 private:
  /// What has lasted until the end counts over the steps since it began, and all else over all.
  bool is_costly(double lost, std::span<const RankStep> spots) const {
    const bool lasts = spots.size() > 3 && spots.front().step + spots.size() == work_->steps();
    return lost >= least_ * static_cast<double>(lasts ? spots.size() : work_->steps());
  }

  std::optional<Suspect> examine(std::size_t peer) {
    if (auto suspect = stands_out(*work_, peer, job_ranks_)) return suspect;
    const std::vector<RankStep> spots = group_->spots_of(peer);
    if (!group_->has_steps() || mean_at(*work_, spots) < least_ / 2) return std::nullopt;

    // One range can be quiet enough to show what the noise of the whole step hides.
    const std::vector<std::uint32_t> ranges = group_->ranges_over(least_, spots);
    for (const Measure measure : {Measure::kDeviceWork, Measure::kHost}) {
      for (const std::uint32_t range : ranges) {
        const Excess& excess = ranges_.of(range, measure);
        auto suspect = stands_out(excess, peer, 2 * ranges.size() * job_ranks_);
        if (!suspect) continue;
        if (mean_at(*work_, suspect->spots) >= mean_at(excess, suspect->spots) / 2) return suspect;
      }
    }
    return std::nullopt;
  }

  /// Whether the peer is high in every step, or at one height in some, beyond what chance would
  /// make of any of `tests` such series.
  std::optional<Suspect> stands_out(const Excess& excess, std::size_t peer,
                                    std::size_t tests) const {
    TwoLevels levels = fit_two_levels(excess, peer);
    const bool has_two_levels = !levels.high.empty() && levels.odds_over_constant > 0;
    const bool is_fine_at_times = has_two_levels && levels.floor < std::max(least_, excess.noise());
    if (!is_fine_at_times && excess.is_always_high(peer, least_, tests)) {
      return Suspect{peer, true, group_->spots_of(peer)};
    }
    const double lost = levels.height * static_cast<double>(levels.high.size());
    if (has_two_levels && levels.high.size() > 2 && is_costly(lost, levels.high) &&
        levels.odds_over_none > std::log(static_cast<double>(tests) / kFalseLevelAlarms) &&
        is_peculiar(levels, excess)) {
      return Suspect{peer, false, std::move(levels.high)};
    }
    return std::nullopt;
  }

  const PeerGroup* group_;
  RangeExcesses ranges_;
  const Excess* work_;
  std::size_t job_ranks_;
  double least_;
};

}  // namespace

Suspects find_suspects(const PeerGroup& group, std::size_t job_ranks) {
  return StragglerDetector(group, job_ranks).run();
}

}  // namespace stepwatch

#include "analysis/findings/work.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/findings/peer_group.h"

namespace stepwatch {
namespace {

std::vector<StepId> steps_of(const Peers& peers) {
  std::set<StepId> steps;
  for (const JobRank* rank : peers) {
    for (const StepFigures& figures : rank->by_step.steps) {
      if (const auto step = figures.step) steps.insert(*step);
    }
  }
  return {steps.begin(), steps.end()};
}

}  // namespace

std::vector<std::vector<std::optional<Nanos>>> measure_work(const Job& job,
                                                            const Verdict& verdict) {
  const std::vector<std::size_t> group_of = verdict.groups_of(job.ranks);
  std::vector<Peers> groups(verdict.peer_groups.size() + 1);
  for (std::size_t i = 0; i < job.ranks.size(); ++i) groups[group_of[i]].push_back(&job.ranks[i]);
  std::vector<std::vector<std::optional<Nanos>>> work(job.ranks.size());
  for (Peers& peers : groups) {
    const std::vector<StepId> steps = steps_of(peers);
    const PeerGroup group(job, std::move(peers), steps);
    for (std::size_t peer = 0; peer < group.size(); ++peer) {
      auto& of_rank = work[&group.peer(peer) - job.ranks.data()];
      for (const RankStep spot : group.spots_of(peer)) {
        const double time =
            group.work()[peer][spot.step] - static_cast<double>(group.figures(spot)->gap);
        of_rank.push_back(std::isnan(time) ? std::nullopt
                                           : std::optional(to_nanos(std::max(0.0, time))));
      }
    }
  }
  return work;
}

}  // namespace stepwatch

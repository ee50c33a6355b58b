#include "analysis/findings/work.h"

#include <algorithm>

#include "analysis/findings/waiting.h"

namespace stepwatch {

std::vector<std::vector<std::optional<Nanos>>> measure_work(const Job& job,
                                                            const Verdict& verdict) {
  const std::vector<std::size_t> group_of = verdict.groups_of(job.ranks);
  std::vector<Peers> groups(verdict.peer_groups.size());
  for (const JobRank& rank : job.ranks) {
    const std::size_t group = group_of[job.index_of(rank)];
    (group < verdict.peer_groups.size() ? groups[group] : groups.emplace_back()).push_back(&rank);
  }
  std::vector<std::vector<std::optional<Nanos>>> work(job.ranks.size());
  for (const Peers& peers : groups) {
    const Waiting waiting(job, peers);
    const CollectiveCounts counts(peers);
    for (const JobRank* rank : peers) {
      for (const StepFigures& step : rank->by_step.steps) {
        if (!step.step) continue;
        std::optional<Nanos>& own = work[job.index_of(*rank)].emplace_back();
        if (step.is_incomplete || counts.lacks_some(step) ||
            (step.is_host_only() && waiting.ranges().empty()))
          continue;
        const Nanos waited =
            step.blocked ? saturating_add(*step.blocked, waiting.in_ranges(*rank, step.step))
                         : waiting.in_communication(*rank, step);
        own = std::max<Nanos>(0, step.length() - waited);
      }
    }
  }
  return work;
}

}  // namespace stepwatch

#include "analysis/findings/judge.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "analysis/findings/culprit.h"
#include "analysis/findings/suspects.h"
#include "base/sort_rows.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

using Status = Verdict::Status;

/// A verdict needs five steps, of which one may be warm-up.
constexpr std::size_t kLeastSteps = 5;

std::vector<bool> mark(std::size_t peers, std::span<const Suspect> suspects) {
  std::vector<bool> marked(peers);
  for (const Suspect& suspect : suspects) marked[suspect.peer] = true;
  if (std::ranges::count(marked, false) == 0) marked.assign(peers, false);
  return marked;
}

/// Puts figures to what was found in a group, against the peers that are not under suspicion.
class CostEstimator {
 public:
  CostEstimator(const PeerGroup& group, std::span<const Suspect> suspects)
      : group_(&group),
        is_suspect_(mark(group.size(), suspects)),
        work_(group.work(), is_suspect_),
        ranges_(group, is_suspect_) {}

  Straggler describe(const Suspect& suspect) {
    const auto seen_in = suspect.only_seen_in;
    const Excess& excess = seen_in ? ranges_.of(seen_in->first, seen_in->second) : work_;
    const std::vector<double> values = excess.at(suspect.spots);
    const double per_step = suspect.is_always_slow
                                ? trimmed_mean(values)
                                : std::accumulate(values.begin(), values.end(), 0.0) /
                                      static_cast<double>(excess.of(suspect.peer).size());
    const JobRank& rank = group_->peer(suspect.peer);
    Straggler straggler{.rank = rank.rank,
                        .host = rank.origin.host,
                        .is_always_slow = suspect.is_always_slow,
                        .compared_steps = excess.of(suspect.peer).size(),
                        .peer_count = static_cast<std::int64_t>(group_->size() - 1),
                        .excess_per_step = to_nanos(per_step),
                        .share_of_step = share_of_step(per_step),
                        .culprit = find_culprit(excess, suspect.spots),
                        .arrivals = count_arrivals(suspect.spots)};
    for (const RankStep spot : suspect.spots) {
      if (excess.at(spot.peer, spot.step) > 0)
        straggler.slow_steps.push_back(group_->steps()[spot.step]);
    }
    return straggler;
  }

  /// Adds the stalls, if together they cost enough to matter.
  void add_stalls(std::span<const RankStep> spots, Verdict& verdict) {
    std::map<std::size_t, double> longest_by_step;
    for (const RankStep spot : spots) {
      double& longest = longest_by_step[spot.step];
      longest = std::max(longest, work_.at(spot.peer, spot.step));
    }
    double per_step = 0;
    for (const auto& [step, longest] : longest_by_step)
      per_step += longest / static_cast<double>(work_.steps());
    if (share_of_step(per_step) < kLeastShare) return;
    for (const RankStep spot : spots) {
      verdict.stalls.push_back({group_->peer(spot.peer).rank, group_->steps()[spot.step],
                                to_nanos(std::max(0.0, work_.at(spot.peer, spot.step)))});
    }
    if (to_nanos(per_step) <= verdict.stall_excess_per_step) return;
    verdict.stall_excess_per_step = to_nanos(per_step);
    verdict.stall_share_of_step = share_of_step(per_step);
    verdict.stall_culprit = find_culprit(work_, spots);
  }

 private:
  double share_of_step(double time) const { return time / std::max(group_->step_length(), 1.0); }

  std::optional<Culprit> find_culprit(const Excess& excess, std::span<const RankStep> spots) {
    const std::vector<double> values = excess.at(spots);
    const double typical = trimmed_mean(values);
    if (typical <= 0) return std::nullopt;
    return ranges_.find_culprit(spots, typical,
                                excess.noise() / std::sqrt(static_cast<double>(values.size())));
  }

  std::optional<Arrivals> count_arrivals(std::span<const RankStep> spots) const {
    constexpr std::size_t kEnoughPeers = 32;
    Arrivals arrivals;
    std::vector<double> own_waits;
    std::vector<double> peer_waits;
    for (const RankStep spot : spots) {
      const StepFigures& own = *group_->figures(spot);
      if (!own.times.wait) continue;
      arrivals.collectives += own.matched_collectives;
      arrivals.last_at += own.last_arrivals;
      own_waits.push_back(static_cast<double>(*own.times.wait));
      for (std::size_t peer = 0, asked = 0; peer < group_->size() && asked < kEnoughPeers; ++peer) {
        const StepFigures* other = is_suspect_[peer] ? nullptr : group_->figures({peer, spot.step});
        if (other == nullptr) continue;
        ++asked;
        if (const auto wait = other->times.wait) peer_waits.push_back(static_cast<double>(*wait));
      }
    }
    if (arrivals.collectives == 0 || peer_waits.empty()) return std::nullopt;
    arrivals.own_wait = to_nanos(median(own_waits));
    arrivals.peers_wait = to_nanos(median(peer_waits));
    return arrivals;
  }

  const PeerGroup* group_;
  std::vector<bool> is_suspect_;
  Excess work_;
  RangeExcesses ranges_;
};

/// Where most ranks are slow, none exceeds the median, but the others fall short of it.
void find_fast_ranks(const PeerGroup& group, std::size_t job_ranks, Verdict& verdict) {
  PeerTimes negated = group.work();
  for (std::vector<double>& of_peer : negated)
    std::ranges::transform(of_peer, of_peer.begin(), std::negate{});
  const Excess shortfall(std::move(negated));
  for (std::size_t peer = 0; peer < group.size(); ++peer) {
    if (!shortfall.is_always_high(peer, 2 * kLeastShare * group.step_length(), job_ranks)) continue;
    verdict.fast_ranks.push_back(group.peer(peer).rank);
    verdict.fast_by = std::max(verdict.fast_by, to_nanos(shortfall.typical(peer)));
  }
}

std::set<StepId> recovered_steps(const Job& job) {
  std::set<StepId> steps;
  for (const JobRank& rank : job.ranks) {
    for (const Recovery& recovery : rank.by_step.recoveries) steps.insert(recovery.step);
  }
  return steps;
}

void judge_group(const PeerGroup& group, std::size_t job_ranks, const std::set<StepId>& recovered,
                 Verdict& verdict) {
  Suspects suspects = find_suspects(group, Excess(group.work()), job_ranks);
  // What a recovery cost is reported as such.
  std::erase_if(suspects.stalls,
                [&](RankStep spot) { return recovered.contains(group.steps()[spot.step]); });
  if (suspects.slow.empty()) find_fast_ranks(group, job_ranks, verdict);
  if (suspects.slow.empty() && suspects.stalls.empty()) return;
  CostEstimator assessor(group, suspects.slow);
  for (const Suspect& suspect : suspects.slow)
    verdict.stragglers.push_back(assessor.describe(suspect));
  assessor.add_stalls(suspects.stalls, verdict);
}

void guess_in_group(const PeerGroup& group, Verdict& verdict) {
  const Excess work(group.work());
  std::size_t highest = 0;
  for (std::size_t peer = 1; peer < group.size(); ++peer) {
    if (work.typical(peer) > work.typical(highest)) highest = peer;
  }
  const Suspect suspect{highest, true, group.spots_of(highest)};
  Straggler guess = CostEstimator(group, {&suspect, 1}).describe(suspect);
  const bool is_worse =
      !verdict.likeliest || guess.excess_per_step > verdict.likeliest->excess_per_step;
  if (guess.share_of_step >= kLeastShare && is_worse) verdict.likeliest = std::move(guess);
}

void mark_slow_hosts(const Job& job, std::vector<Straggler>& stragglers) {
  std::map<std::string_view, std::size_t> ranks;
  std::map<std::string_view, std::size_t> slow;
  for (const JobRank& rank : job.ranks) ++ranks[rank.origin.host];
  for (const Straggler& straggler : stragglers) ++slow[straggler.host];
  for (Straggler& straggler : stragglers) {
    const std::size_t count = slow[straggler.host];
    straggler.is_host_slow = !straggler.host.empty() && ranks.size() > 1 && count > 1 &&
                             2 * count >= ranks[straggler.host];
  }
}

Status status_of(const Verdict& verdict) {
  if (!verdict.stragglers.empty()) return Status::kStraggler;
  if (!verdict.fast_ranks.empty()) return Status::kUneven;
  if (verdict.stalls.empty()) return Status::kBalanced;
  std::set<Rank> ranks;
  std::set<StepId> steps;
  for (const Stall& stall : verdict.stalls) {
    ranks.insert(stall.rank);
    steps.insert(stall.step);
  }
  return ranks.size() > 1 && steps.size() > 2 ? Status::kMovingStall : Status::kIsolatedStall;
}

/// Returns the groups of two or more peers, and notes in `verdict` who is in which.
std::vector<Peers> choose_whom_to_compare(const Job& job, std::size_t least_steps,
                                          Verdict& verdict) {
  Peers ranks;
  for (const JobRank& rank : job.ranks) {
    const auto has = [&](StepId step) { return rank.find_step(step) != nullptr; };
    const auto has_whole = [&](StepId step) {
      return has(step) && !rank.find_step(step)->is_incomplete;
    };
    const auto is_enough = [&](auto counts) {
      return std::cmp_greater_equal(std::ranges::count_if(verdict.judged_steps, counts),
                                    least_steps);
    };
    if (is_enough(has_whole)) {
      ranks.push_back(&rank);
      continue;
    }
    verdict.without_peers.push_back(rank.rank);
    if (is_enough(has)) verdict.blind_spots[Blindness::kLostTasks].push_back(rank.rank);
  }
  std::vector<Peers> groups;
  for (Peers& group : find_peers(ranks, job.name_table, verdict.judged_steps)) {
    if (group.size() == 1) {
      verdict.without_peers.push_back(group.front()->rank);
      continue;
    }
    std::vector<Rank>& numbers = verdict.peer_groups.emplace_back();
    for (const JobRank* rank : group) numbers.push_back(rank->rank);
    groups.push_back(std::move(group));
  }
  std::ranges::sort(verdict.without_peers);
  return groups;
}

Verdict compare_peers(const Job& job) {
  if (job.ranks.size() < 2) return {.status = Status::kOneRank};
  const StepChoice steps = choose_steps(job, 2);
  if (steps.regular.empty()) return {.status = Status::kNoSteps};
  Verdict verdict{.status = Status::kNoPeers,
                  .judged_steps = steps.regular,
                  .skipped_steps = steps.skipped(),
                  .known_ranks = std::max(job.world_size.value_or(0) - 1, job.ranks.back().rank) +
                                 std::uint64_t{1}};

  const std::size_t least_steps = kLeastSteps - (steps.warm_up.empty() ? 0 : 1);
  const bool has_enough_steps = steps.regular.size() >= least_steps;
  const std::set<StepId> recovered = recovered_steps(job);
  for (Peers& peers : choose_whom_to_compare(job, has_enough_steps ? least_steps : 1, verdict)) {
    const PeerGroup group(job, std::move(peers), steps.regular);
    if (const auto blindness = group.blindness()) {
      for (std::size_t peer = 0; peer < group.size(); ++peer)
        verdict.blind_spots[*blindness].push_back(group.peer(peer).rank);
      continue;
    }
    verdict.sees_waiting &= group.sees_waiting();
    if (has_enough_steps) {
      judge_group(group, job.ranks.size(), recovered, verdict);
    } else {
      guess_in_group(group, verdict);
    }
  }
  if (verdict.peer_groups.empty()) return verdict;

  sort_rows(verdict.stragglers, {},
            [](const Straggler& one) { return std::pair(-one.excess_per_step, one.rank); });
  std::ranges::sort(verdict.fast_ranks);
  mark_slow_hosts(job, verdict.stragglers);
  verdict.status = has_enough_steps ? status_of(verdict) : Status::kFewSteps;
  return verdict;
}

}  // namespace

Verdict judge(const Job& job) {
  Verdict verdict = compare_peers(job);
  for (const AbsentRank& absent : job.absent_ranks) verdict.awaited_ranks.push_back(absent.rank);
  std::ranges::sort(verdict.awaited_ranks);
  if (!job.absent_ranks.empty()) verdict.most_awaited = job.absent_ranks.front();
  if ((!verdict.has_finding() && !verdict.blind_spots.empty()) ||
      (verdict.status == Status::kBalanced && verdict.most_awaited)) {
    verdict.status = Status::kCannotTell;
  }
  return verdict;
}

}  // namespace stepwatch

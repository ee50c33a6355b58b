#include "analysis/findings/judge.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "analysis/findings/blind_spots.h"
#include "analysis/findings/bounds.h"
#include "analysis/findings/diagnosis.h"
#include "analysis/findings/rank_leads.h"
#include "analysis/findings/waiting.h"
#include "analysis/ranges/chores.h"
#include "base/disjoint_sets.h"
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

using Reach = Verdict::Reach;

/// Ranks that match nothing are kept together.
std::vector<Peers> split_by_matches(const Job& job, const Peers& ranks) {
  DisjointSets sets(job.ranks.size());
  std::vector<bool> is_tied(job.ranks.size());
  for (const Match& match : job.matching.matches) {
    const Members members = job.matching.members_of(match);
    for (const Member member : members.next()) {
      sets.join(members.front().rank, member.rank);
      is_tied[members.front().rank] = is_tied[member.rank] = true;
    }
  }
  // Pipelines are one job, also where the collectives between them could not be matched.
  std::map<std::int64_t, std::size_t> first_of_stage;
  for (std::size_t index = 0; index < job.ranks.size(); ++index) {
    if (const auto stage = job.ranks[index].stage)
      sets.join(index, first_of_stage.try_emplace(*stage, index).first->second);
  }
  std::map<std::optional<std::size_t>, Peers> by_root;
  for (const JobRank* rank : ranks) {
    const std::size_t index = job.index_of(*rank);
    by_root[is_tied[index] ? std::optional(sets.root(index)) : std::nullopt].push_back(rank);
  }
  std::vector<Peers> parts;
  for (auto& [root, part] : by_root) parts.push_back(std::move(part));
  return parts;
}

/// What a recovery cost is reported as such.
std::vector<StepId> without_recoveries(const Job& job, std::vector<StepId> steps) {
  std::set<StepId> recovered;
  for (const JobRank& rank : job.ranks) {
    for (const Recovery& recovery : rank.by_step.recoveries) recovered.insert(recovery.step);
  }
  std::erase_if(steps, [&](StepId step) { return recovered.contains(step); });
  return steps;
}

class Judge {
 public:
  Judge(const Job& job, bool with_pictures) : job_(&job), with_pictures_(with_pictures) {}

  Verdict run() && {
    for (const AbsentRank& absent : job_->absent_ranks)
      verdict_.awaited_ranks.push_back(absent.rank);
    std::ranges::sort(verdict_.awaited_ranks);
    if (!job_->absent_ranks.empty()) verdict_.most_awaited = job_->absent_ranks.front();
    verdict_.has_kernels = !job_->totals.kernels.empty();
    verdict_.outline = draw_outline(*job_);
    if (job_->ranks.size() < 2) {
      look_at_only_rank();
    } else {
      compare_ranks();
    }
    if (verdict_.outline) {
      std::ranges::move(
          find_bounds(*job_, *verdict_.outline, widest_ ? &*widest_ : nullptr, verdict_),
          std::back_inserter(verdict_.findings));
    }
    drop_periodic_input();
    put_in_order();
    return std::move(verdict_);
  }

 private:
  void look_at_only_rank() {
    if (!verdict_.outline || verdict_.outline->steps.empty()) return;
    verdict_.skipped_steps = choose_steps(*job_, 1).skipped();
    const std::vector<Peers> groups = {{&job_->ranks.front()}};
    if (Waiting(*job_, groups.front()).are_times_known())
      widest_ =
          make_scene(Timeline::of_steps(*job_, groups.front(), verdict_.outline->steps), groups);
  }

  void compare_ranks() {
    verdict_.reach = Reach::kNoSteps;
    verdict_.known_ranks =
        std::max(job_->world_size.value_or(0) - 1, job_->ranks.back().rank) + std::uint64_t{1};
    const StepChoice choice = choose_steps(*job_, 2);
    verdict_.judged_steps = choice.regular;
    verdict_.skipped_steps = choice.skipped();
    steps_ = without_recoveries(*job_, choice.regular);
    least_rounds_ = kLeastSteps - (choice.warm_up.empty() ? 0 : 1);
    if (!choice.regular.empty()) verdict_.reach = Reach::kFewSteps;
    for (const Peers& ranks : split_by_matches(*job_, choose_ranks())) judge_together(ranks);
  }

  /// Those that have enough of the steps, or else those that have none.
  Peers choose_ranks() {
    Peers ranks;
    const auto least =
        static_cast<std::ptrdiff_t>(steps_.size() >= least_rounds_ ? least_rounds_ : 1);
    for (const JobRank& rank : job_->ranks) {
      const auto has = [&](StepId step) { return rank.find_step(step) != nullptr; };
      const auto has_whole = [&](StepId step) {
        return has(step) && !rank.find_step(step)->is_incomplete;
      };
      const bool is_fit = verdict_.reach == Reach::kNoSteps
                              ? rank.find_step(std::nullopt) != nullptr
                              : std::ranges::count_if(steps_, has_whole) >= least;
      if (is_fit) {
        ranks.push_back(&rank);
        continue;
      }
      verdict_.without_peers.push_back(rank.rank);
      if (std::ranges::count_if(steps_, has) < least) continue;
      note({rank.origin.has_untimed_waits ? Blindness::kUntimedWaits : Blindness::kLostTasks,
            {rank.rank}});
    }
    return ranks;
  }

  void note(const BlindSpot& spot) {
    std::vector<Rank>& ranks = verdict_.blind_spots[spot.blindness];
    ranks.insert(ranks.end(), spot.ranks.begin(), spot.ranks.end());
  }

  std::optional<Timeline> make_timeline(const Peers& ranks, const Waiting& waiting) const {
    if (waiting.are_times_known()) {
      return steps_.empty() ? Timeline::of_collectives(*job_, ranks)
                            : Timeline::of_steps(*job_, ranks, steps_);
    }
    if (steps_.empty()) return std::nullopt;
    return Timeline::of_sums(*job_, ranks, steps_,
                             [&](const JobRank& rank, const StepFigures& step) {
                               return waiting.in_communication(rank, step);
                             });
  }

  void judge_together(const Peers& ranks) {
    const std::vector<Peers> groups = find_peers(*job_, ranks, steps_);
    for (const Peers& group : groups) {
      if (group.size() > 1) verdict_.peer_groups.push_back(numbers_of(group));
      if (group.size() == 1) verdict_.without_peers.push_back(group.front()->rank);
    }
    const Waiting waiting(*job_, ranks);
    const std::optional<BlindSpot> in_input =
        steps_.empty() ? std::nullopt : find_blind_input(ranks, steps_, waiting);
    if (in_input) note(*in_input);
    // A rank that stands out in the waits that were timed is still worth a look.
    if (in_input && in_input->blindness != Blindness::kUntimedWaits) return;
    std::optional<Timeline> timeline = make_timeline(ranks, waiting);
    if (!timeline || timeline->rounds() == 0) return;
    Scene scene = make_scene(std::move(*timeline), groups);
    judge_scene(scene, ranks, waiting, in_input.has_value());
    // Ranks that are left out of it may be the ones that it waits for.
    if (!in_input && 2 * ranks.size() > job_->ranks.size()) widest_ = std::move(scene);
  }

  void judge_scene(Scene& scene, const Peers& ranks, const Waiting& waiting, bool is_blind) {
    if (is_blind || scene.timeline.rounds() < least_rounds_) {
      if (!steps_.empty()) guess(scene);
      if (with_pictures_ && !is_blind && verdict_.pictures.empty())
        verdict_.pictures = draw_some_steps(scene, {});
      return;
    }
    verdict_.reach = Reach::kJudged;
    if (!waiting.is_seen()) return note(explain_lack_of_waits(*job_, ranks));
    take(diagnose(scene, job_->ranks.size()), scene);
  }

  void guess(const Scene& scene) {
    std::optional<Finding> guess = guess_slow_rank(scene, scene.timeline.rounds() >= least_rounds_);
    if (guess && (!verdict_.likeliest || guess->gain.share > verdict_.likeliest->gain.share))
      verdict_.likeliest = std::move(guess);
  }

  void take(Diagnosis diagnosis, const Scene& scene) {
    for (const BlindSpot& spot : diagnosis.blind_spots) {
      note(spot);
      if (spot.blindness == Blindness::kRing && !steps_.empty()) guess(scene);
    }
    if (verdict_.pace.empty() || scene.timeline.lanes() > verdict_.judged_ranks)
      verdict_.pace = std::move(diagnosis.pace);
    verdict_.judged_ranks += scene.timeline.lanes();
    verdict_.wait_untraced.insert(verdict_.wait_untraced.end(), diagnosis.wait_untraced.begin(),
                                  diagnosis.wait_untraced.end());
    verdict_.stalls.insert(verdict_.stalls.end(), diagnosis.stalls.begin(), diagnosis.stalls.end());
    if (!verdict_.replay_error ||
        std::abs(diagnosis.replay_error.value_or(0)) > std::abs(*verdict_.replay_error))
      verdict_.replay_error = diagnosis.replay_error;
    if (with_pictures_ && (verdict_.pictures.empty() || diagnosis.slowdown > verdict_.slowdown))
      verdict_.pictures = draw_some_steps(scene, diagnosis.findings);
    verdict_.slowdown = std::max(verdict_.slowdown, diagnosis.slowdown);
    std::ranges::move(diagnosis.findings, std::back_inserter(verdict_.findings));
  }

  /// Workers that cannot keep up deliver their batches in bursts, which is no chore.
  void drop_periodic_input() {
    if (verdict_.find(Finding::Kind::kInputBound) == nullptr) return;
    std::erase_if(verdict_.findings, [&](const Finding& one) {
      return one.kind == Finding::Kind::kPeriodic && one.ranks.size() == job_->ranks.size() &&
             one.culprit && is_input_range(one.culprit->range.name);
    });
  }

  void put_in_order() {
    sort_rows(verdict_.findings, std::greater{},
              [](const Finding& one) { return std::pair(one.gain.per_step, one.gain.share); });
    sort_rows(verdict_.peer_groups, {},
              [](const std::vector<Rank>& group) { return group.front(); });
    sort_rows(verdict_.stalls, {}, [](const Stall& one) { return std::pair(one.step, one.rank); });
    std::ranges::sort(verdict_.without_peers);
    if (verdict_.has_fault()) verdict_.likeliest.reset();
  }

  const Job* job_;
  bool with_pictures_;
  Verdict verdict_;
  std::vector<StepId> steps_;
  /// Of most of the ranks, for replaying the bounds.
  std::optional<Scene> widest_;
  std::size_t least_rounds_ = kLeastSteps;
};

}  // namespace

Verdict judge(const Job& job, bool with_pictures) { return Judge(job, with_pictures).run(); }

}  // namespace stepwatch

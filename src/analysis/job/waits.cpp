#include "analysis/job/waits.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>
#include <utility>

#include "analysis/comm/stages.h"
#include "base/interval_set.h"
#include "base/parallel.h"
#include "base/sort_rows.h"
#include "base/text.h"

namespace stepwatch {
namespace {

/// Some member is always last, so a shorter wait for one says nothing about it.
constexpr double kLeastAbsentShare = 0.1;

/// One step of one rank.
struct WaitTally {
  std::vector<Interval> waiting;
  std::vector<Interval> unmatched;
  std::vector<Interval> blocked;
  bool has_mismatch = false;

  void add(const Collective& collective, const CollectiveKind& kind, const Outcome& outcome) {
    using enum Outcome::State;
    if (outcome.state == kOnlyQueued) return;
    const Interval time = collective.time;
    if (const auto still = collective.ties.blocked) blocked.push_back(*still);
    Interval wait{time.start, time.start + outcome.wait};
    // A recording's communication is only the time in which the rank stood still.
    if (const Interval still = collective.ties.blocked.value_or(Interval{}); kind.is_tracked)
      wait = {std::clamp(wait.start, still.start, still.end),
              std::clamp(wait.end, still.start, still.end)};
    if (outcome.is_matched()) return waiting.push_back(wait);
    unmatched.push_back(time);
    has_mismatch |= outcome.state == kCountsDiffer || outcome.state == kTimesDiffer;
  }

  void conclude(StepFigures& step, bool has_untimed_waits) {
    Breakdown& times = step.times;
    // Collectives are matched by rank, so those of one rank's several devices cannot be.
    if (!times.communication || (step.devices > 1 && step.collectives > 0)) return;
    // A profiler's sums can have communication without listing it.
    if (step.collectives == 0 && times.communication > 0) return;
    const IntervalSet still(std::move(blocked));
    const bool knows_overlap = !step.has_only_sums() || times.overlap == 0;
    if (!has_mismatch && (!waiting.empty() || unmatched.empty())) {
      times.wait = union_length(waiting);
      if (knows_overlap && !has_untimed_waits)
        times.exposed_wait = still.overlap(IntervalSet(waiting));
    }
    unmatched.insert(unmatched.end(), waiting.begin(), waiting.end());
    step.blocked = std::min(still.overlap(IntervalSet(std::move(unmatched))),
                            std::max<Nanos>(0, *times.communication - times.overlap.value_or(0)));
  }
};

void tally_waits(const Job& job, JobRank& rank) {
  const Outcomes& outcomes = job.outcomes_of(rank);
  std::map<std::optional<StepId>, WaitTally> tallies;
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    const Collective& collective = rank.by_step.collectives[i];
    tallies[collective.step].add(collective, job.name_table.collectives[collective.kind],
                                 outcomes[i]);
  }
  for (StepFigures& step : rank.by_step.steps)
    tallies[step.step].conclude(step, rank.origin.has_untimed_waits);
}

/// Those that the files of others name as the member that came last.
std::vector<AbsentRank> find_absent_ranks(const Job& job, const Communication& communication) {
  std::map<Rank, AbsentRank> found;
  for (const JobRank& rank : job.ranks) {
    std::map<Rank, std::vector<Interval>> waiting_for;
    const Outcomes& outcomes = job.outcomes_of(rank);
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      const Collective& one = rank.by_step.collectives[i];
      if (const auto peer = one.stated.peer;
          peer && outcomes[i].is_matched() && !communication.index_of(*peer))
        waiting_for[*peer].push_back({one.time.start, one.time.start + outcomes[i].wait});
    }
    const std::vector<StepFigures>& steps = rank.by_step.steps;
    double length = 0;
    for (const StepFigures& step : steps) length += static_cast<double>(step.length());
    for (auto& [peer, intervals] : waiting_for) {
      const Nanos wait = union_length(intervals);
      const double share = static_cast<double>(wait) / std::max(length, 1.0);
      if (steps.empty() || share < kLeastAbsentShare) continue;
      AbsentRank& absent = found.try_emplace(peer, AbsentRank{peer}).first->second;
      absent.waiting.push_back(rank.rank);
      if (share <= absent.share_of_time) continue;
      absent.share_of_time = share;
      absent.wait = wait / std::ssize(steps);
      absent.is_per_step = steps.front().step.has_value();
    }
  }
  std::vector<AbsentRank> absent_ranks;
  for (auto& [rank, absent] : found) absent_ranks.push_back(std::move(absent));
  sort_rows(absent_ranks, std::greater{}, &AbsentRank::share_of_time);
  return absent_ranks;
}

std::string_view cause_of(Outcome::State state) {
  using enum Outcome::State;
  switch (state) {
    case kAlone: return "was seen on one rank only";
    case kPeerAbsent: return "has its peer among the ranks not read";
    case kPeerUnknown: return "has no known peer";
    case kCountsDiffer: return "occurs a different number of times on different ranks";
    case kTimesDiffer: return "does not end together on the ranks that would be its members";
    default: return "";
  }
}

void warn_about_matches(const Job& job, bool lacks_ranks, Warnings& warnings) {
  const auto warn = [&](Problem problem, std::uint32_t kind, std::string_view cause,
                        std::int64_t count) {
    const std::string_view name = job.name_table.collectives[kind].name;
    warnings.add(problem,
                 fmt::format("{} {}", fitting_prefix(name.substr(0, name.find('(')), 60), cause),
                 count);
  };
  // Each is counted on the rank that has most of it, so that a collective counts once.
  std::map<std::pair<std::uint32_t, Outcome::State>, std::int64_t> unmatched;
  for (const JobRank& rank : job.ranks) {
    decltype(unmatched) own;
    const Outcomes& outcomes = job.outcomes_of(rank);
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      if (!cause_of(outcomes[i].state).empty())
        ++own[{rank.by_step.collectives[i].kind, outcomes[i].state}];
    }
    for (const auto& [key, count] : own) unmatched[key] = std::max(unmatched[key], count);
  }
  for (const auto& [key, count] : unmatched)
    warn(Problem::kUnmatchedCollective, key.first, cause_of(key.second), count);

  // By kind, the members seen, those that there are, and whether there may be yet more.
  std::map<std::tuple<std::uint32_t, std::int64_t, std::int64_t, bool>, std::int64_t> partial;
  for (const Match& match : job.matching.matches) {
    const Group& group = job.matching.groups[match.group];
    if (!match.lacks_members && (group.size || !lacks_ranks || has_one_partner(match.operation)))
      continue;
    const Member first = job.matching.members_of(match).front();
    const Collective& part = job.ranks[first.rank].by_step.collectives[first.index];
    const std::int64_t known = std::max(group.size.value_or(0), std::ssize(group.ranks));
    const std::int64_t shown = part.stated.least_members;
    ++partial[{part.kind, match.count, std::max(known, shown), shown > known}];
  }
  for (const auto& [key, count] : partial) {
    const auto [kind, seen, members, may_be_more] = key;
    warn(Problem::kMissingMembers, kind,
         seen < members ? fmt::format("was seen on {} of {}{} ranks", seen, members,
                                      may_be_more ? " or more" : "")
                        : "may have members among the ranks not read",
         count);
  }
}

}  // namespace

void measure_waits(Job& job, bool lacks_ranks, Warnings& warnings) {
  if (job.ranks.empty()) return;
  const Communication communication = job.communication();
  job.matching = match_collectives(communication);
  for (Outcomes& outcomes : job.matching.outcomes) outcomes.spill(job.disk);
  const auto stages = find_stages(communication, job.matching);
  const bool are_stages_stated = std::ranges::all_of(
      job.ranks, [](const JobRank& rank) { return rank.origin.stage.has_value(); });
  spread(job.ranks.size(), [&](std::size_t index) {
    JobRank& rank = job.ranks[index];
    tally_waits(job, rank);
    rank.stage = are_stages_stated ? rank.origin.stage : stages.numbers[index];
    rank.depth = stages.depths[index];
  });
  job.absent_ranks = find_absent_ranks(job, communication);
  for (const AbsentRank& absent : job.absent_ranks)
    warnings.add(Problem::kMissingMembers, put_in_words(absent));
  lacks_ranks |=
      job.ranks.back().rank >= std::ssize(job.ranks) || job.world_size > std::ssize(job.ranks);
  warn_about_matches(job, lacks_ranks, warnings);
}

}  // namespace stepwatch

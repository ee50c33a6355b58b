#include "runtime/guard/plan.h"

#include <algorithm>
#include <cassert>

namespace stepwatch::guard {
namespace {

/// Exceptions that came with a device's fault get another try, in which a real one comes alone.
std::vector<Report> without_consequences(std::span<const Report> given) {
  std::vector<Report> reports(given.begin(), given.end());
  if (std::ranges::any_of(reports, is_memory_fault, &Report::cause) ||
      std::ranges::any_of(reports, is_interruption, &Report::cause)) {
    std::erase_if(reports, [](const Report& one) {
      return one.cause == Cause::kException && one.is_in_passes;
    });
  }
  return reports;
}

/// Why the job has to end, if it has to.
std::optional<Reason> reason_to_stop(std::span<const Report> reports, const Situation& situation) {
  const auto has = [&](Cause cause) {
    return std::ranges::find(reports, cause, &Report::cause) != reports.end();
  };
  const auto keeps_faulting = [](const Report& one) {
    return one.faults_in_step > kMostFaultsInStep;
  };
  if (has(Cause::kStickyDeviceError)) return Reason::kStickyDeviceError;
  if (std::ranges::any_of(reports, keeps_faulting)) return Reason::kKeepsFaulting;
  if (has(Cause::kHang)) return Reason::kHang;
  if (has(Cause::kException)) return Reason::kException;
  // A launcher terminates the survivors of a loss, so the loss comes first.
  if (situation.is_broken || has(Cause::kProcessLost)) return Reason::kProcessLost;
  if (has(Cause::kTerminated)) return Reason::kTerminated;
  if (situation.round < kMostRounds) return std::nullopt;
  return has(Cause::kFailedCopy) ? Reason::kFailedCopy : Reason::kSecondFault;
}

/// The victims of a replica set take its healthy ranks in turn. Empty if a set has none.
std::optional<std::map<Rank, std::vector<Rank>>> find_donors(const std::set<Rank>& damaged,
                                                             const std::vector<Rank>& sets) {
  std::map<Rank, std::vector<Rank>> healthy;
  for (Rank rank = 0; rank < std::ssize(sets); ++rank) {
    if (!damaged.contains(rank)) healthy[sets[rank]].push_back(rank);
  }
  std::map<Rank, std::vector<Rank>> donors;
  for (const Rank victim : damaged) {
    std::vector<Rank>& queue = healthy[sets.at(victim)];
    if (queue.empty()) return std::nullopt;
    const auto end =
        queue.begin() + static_cast<std::ptrdiff_t>(std::min(kMostDonors, queue.size()));
    std::ranges::sort(donors[victim] = {queue.begin(), end});
    std::ranges::rotate(queue, end);
  }
  return donors;
}

void lower_to(std::optional<StepId>& limit, StepId step) {
  limit = std::min(limit.value_or(step), step);
}

/// What became of a rank says less than the fault that it began with, and a rank that was stopped
/// is named only if nothing else is known.
std::map<Rank, Cause> gravest_causes(std::span<const Report> reports) {
  const auto is_stop = [](Cause cause) { return cause == Cause::kForceStop; };
  const bool has_other = !std::ranges::all_of(reports, is_stop, &Report::cause);
  std::map<Rank, Cause> causes;
  for (const Report& report : reports) {
    if (report.rank == kNoRank || (has_other && is_stop(report.cause))) continue;
    Cause& cause = causes.try_emplace(report.rank, report.cause).first->second;
    cause = std::ranges::max(cause, report.cause, {},
                             [](Cause one) { return std::pair(is_memory_fault(one), one); });
  }
  return causes;
}

/// What the reports say of the state.
struct Doubts {
  Age age = Age::kFresh;
  bool replicas_differ = false;
  bool is_corrupted = false;
  std::optional<StepId> checkpoint;
};

/// Also fills in what the plan says of the damage.
Doubts assess(std::span<const Report> reports, Plan& plan) {
  Doubts doubts;
  for (const Report& report : reports) {
    const bool is_damaged = is_memory_fault(report.cause) || report.is_half_updated;
    const bool differs = report.cause == Cause::kReplicasDiffer;
    plan.avoids_transport |= report.cause == Cause::kFailedCopy;
    doubts.replicas_differ |= differs;
    doubts.is_corrupted |= report.cause == Cause::kCorrupted;
    if (is_damaged) plan.damaged.insert(report.rank);
    if (is_damaged || differs) {
      lower_to(doubts.checkpoint, report.clean_checkpoint);
      lower_to(plan.version, report.clean_version);
    }
    if (needs_time_test(report.cause)) {
      doubts.age = std::max(doubts.age, report.age);
      lower_to(plan.trusted_until, report.clean_checkpoint);
    }
  }
  return doubts;
}

Reason reason_not_to_repair(const Doubts& doubts, bool has_donors) {
  if (doubts.age == Age::kStale) return Reason::kStaleError;
  if (doubts.age == Age::kUnknown) return Reason::kTimeUnknown;
  return has_donors ? Reason::kReplicasDiffer : Reason::kNoHealthyReplica;
}

}  // namespace

Plan make_plan(std::span<const Report> given, const Situation& situation) {
  const std::vector<Report> reports = without_consequences(given);
  Plan plan{.causes = gravest_causes(reports)};
  const Doubts doubts = assess(reports, plan);
  const StepId version = plan.version.value_or(kNoCheckpoint);
  const StepId checkpoint = doubts.checkpoint.value_or(kNoCheckpoint);
  const bool can_go_back = std::max(version, checkpoint) != kNoCheckpoint;
  const std::optional stop = reason_to_stop(reports, situation);

  auto donors = find_donors(plan.damaged, situation.replica_sets);
  // Corrupt values may have reached the others through the gradients, so a copy is second best.
  const bool are_replicas_sound =
      doubts.age == Age::kFresh && !doubts.replicas_differ && !(doubts.is_corrupted && can_go_back);
  if (donors && are_replicas_sound) {
    assert(donors->size() == plan.damaged.size());
    plan.action = stop ? Action::kSaveAndStop : Action::kRepair;
    plan.reason = stop;
    if (!stop) plan.donors = std::move(*donors);
    return plan;
  }

  plan.reason = reason_not_to_repair(doubts, donors.has_value());
  plan.checkpoint = checkpoint;
  if (stop || !can_go_back) {
    plan.action = Action::kStop;
  } else {
    plan.action = version >= checkpoint ? Action::kRestore : Action::kRollBack;
  }
  // With a version to go on from, the want of a replica is no reason for anything.
  if (plan.reason == Reason::kNoHealthyReplica && can_go_back && version >= checkpoint)
    plan.reason = stop;
  return plan;
}

}  // namespace stepwatch::guard

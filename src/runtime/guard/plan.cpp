#include "runtime/guard/plan.h"

#include <algorithm>
#include <cassert>

namespace stepwatch::guard {
namespace {

/// Exceptions that came with a memory fault get another try, in which a real one comes alone.
std::vector<Report> without_consequences(std::span<const Report> given) {
  std::vector<Report> reports(given.begin(), given.end());
  if (std::ranges::any_of(reports, is_memory_fault, &Report::cause)) {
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

}  // namespace

Plan make_plan(std::span<const Report> given, const Situation& situation) {
  const std::vector<Report> reports = without_consequences(given);
  Plan plan;
  Age age = Age::kFresh;
  bool replicas_differ = false;
  std::optional<StepId> checkpoint;
  for (const Report& report : reports) {
    Cause& cause = plan.causes.try_emplace(report.rank, report.cause).first->second;
    // What became of a rank says less than the fault that it began with.
    cause = std::ranges::max(cause, report.cause, {},
                             [](Cause one) { return std::pair(is_memory_fault(one), one); });
    plan.avoids_transport |= report.cause == Cause::kFailedCopy;
    if (is_memory_fault(report.cause) || report.is_half_updated) {
      plan.damaged.insert(report.rank);
      lower_to(checkpoint, report.clean_checkpoint);
    }
    if (report.cause == Cause::kReplicasDiffer) {
      replicas_differ = true;
      lower_to(checkpoint, report.clean_checkpoint);
    }
    if (needs_time_test(report.cause)) {
      age = std::max(age, report.age);
      lower_to(plan.trusted_until, report.clean_checkpoint);
    }
  }

  const std::optional stop = reason_to_stop(reports, situation);
  auto donors = find_donors(plan.damaged, situation.replica_sets);
  if (age == Age::kFresh && donors && !replicas_differ) {
    assert(donors->size() == plan.damaged.size());
    plan.action = stop ? Action::kSaveAndStop : Action::kRepair;
    plan.reason = stop;
    if (!stop) plan.donors = std::move(*donors);
    return plan;
  }
  plan.reason = age == Age::kStale ? Reason::kStaleError : Reason::kTimeUnknown;
  if (age == Age::kFresh)
    plan.reason = donors ? Reason::kReplicasDiffer : Reason::kNoHealthyReplica;
  plan.checkpoint = checkpoint.value_or(kNoCheckpoint);
  plan.action = stop || plan.checkpoint == kNoCheckpoint ? Action::kStop : Action::kRollBack;
  return plan;
}

}  // namespace stepwatch::guard

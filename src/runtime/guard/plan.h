// The guard repairs a rank after a fault, from its data-parallel replicas or from the mirror in
// host memory, or else brings the job to a definite stop. This folder has the parts that need no
// PyTorch. The Python package stepwatch.torch._guard drives them, and says how the ranks vote.
//
// It assumes that replicas hold the same weights and optimizer state after each update. An error is
// therefore repairable from them only if it happened after the latest update began: an older one
// may have reached every replica through the gradients. Likewise, a version in the mirror or a
// checkpoint is used only if it was whole before the error. Times of different clocks are never
// compared.
//
// fault.h decodes the text of an exception into a `Cause`, and `GuardedMemory` turns a SIGBUS into
// one. verdict.h judges the error's age. The rank then posts a `Report`, and a vote, which within a
// host is a `HostVote`, tells all ranks to read it. `make_plan` is a pure function of the reports,
// so every rank comes to the same plan without a leader. If that is to repair, `copy_from_donors`
// reads the victim's state from several healthy replicas at once, over the transport and with
// checksums. A `MirrorSlot` holds one version of one rank's state, and `find_root` names the rank
// that a job which stands still is waiting for.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "base/ids.h"
#include "runtime/guard/verdict.h"

namespace stepwatch::guard {

/// The step of no checkpoint, which is before every real one.
constexpr StepId kNoCheckpoint = -1;
/// In the report of a hang whose root is not known.
constexpr Rank kNoRank = -1;
constexpr int kMostRounds = 3;
constexpr int kMostFaultsInStep = 3;
constexpr std::size_t kMostDonors = 4;

/// What a rank says of a fault. A healthy one says nothing.
struct Report {
  Rank rank = 0;
  Cause cause = Cause::kException;
  Age age = Age::kFresh;
  /// Its update had begun and did not end.
  bool is_half_updated = false;
  /// In how many tries of this step it has had a fault, with this one.
  int faults_in_step = 1;
  /// The latest checkpoint from before the fault.
  StepId clean_checkpoint = kNoCheckpoint;
  /// An exception there may be no more than the result of another rank's bad values.
  bool is_in_passes = false;
  /// The latest version in the mirror from before the fault.
  StepId clean_version = kNoCheckpoint;
};

struct Situation {
  /// By rank. Ranks with the same number hold the same weights.
  std::vector<Rank> replica_sets;
  /// How many repairs have just been tried in vain.
  int round = 0;
  /// The ranks can no longer reach each other.
  bool is_broken = false;
};

/// To repair is to copy from replicas, to restore is to load from the mirror, and to roll back is
/// to load a checkpoint.
enum class Action : std::uint8_t { kRepair, kRestore, kRollBack, kSaveAndStop, kStop };

/// Why repair in place is not possible.
enum class Reason : std::uint8_t {
  kTimeUnknown,
  kStaleError,
  kNoHealthyReplica,
  kReplicasDiffer,
  kStickyDeviceError,
  kKeepsFaulting,
  kException,
  kProcessLost,
  kHang,
  kTerminated,
  kSecondFault,
  kFailedCopy,
};

struct Plan {
  Action action = Action::kRepair;
  std::optional<Reason> reason;
  /// The gravest cause of each rank that reported.
  std::map<Rank, Cause> causes;
  /// Their weights must be neither used nor saved.
  std::set<Rank> damaged;
  /// By victim.
  std::map<Rank, std::vector<Rank>> donors;
  /// A copy over the transport has failed.
  bool avoids_transport = false;
  /// Where to roll back to.
  StepId checkpoint = kNoCheckpoint;
  /// Later checkpoints may hold the error.
  std::optional<StepId> trusted_until;
  /// The version to restore. Later ones may hold the error. Empty if no state is in doubt.
  std::optional<StepId> version;

  bool operator==(const Plan&) const = default;
};

/// Every rank comes to the same plan, in whichever order and however often it got the reports.
Plan make_plan(std::span<const Report> given, const Situation& situation);

}  // namespace stepwatch::guard

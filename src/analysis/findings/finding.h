#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/ranges/names.h"
#include "base/ids.h"
#include "base/time.h"
#include "model/collective_names.h"
#include "model/vitals.h"

namespace stepwatch {

/// The range in which time is lost.
struct Culprit {
  QualifiedName range;
  bool on_device = false;
  /// In a step that is affected.
  Nanos excess = 0;
  /// What the range takes on a peer.
  Nanos peers = 0;
  /// The range is a module's forward pass, and these times include its backward pass.
  bool has_backward = false;

  std::optional<double> ratio() const {
    if (peers <= 0) return std::nullopt;
    return 1 + static_cast<double>(excess) / static_cast<double>(peers);
  }
};

/// What the collectives of the affected steps say about a rank.
struct Arrivals {
  std::int64_t collectives = 0;
  std::int64_t last_at = 0;
  bool is_beyond_chance = false;
  /// Both in a typical step.
  Nanos own_wait = 0;
  Nanos peers_wait = 0;
};

/// What a step would be shorter by if a finding were mended.
struct Gain {
  /// Empty in a capture without steps.
  std::optional<Nanos> per_step;
  double share = 0;
  /// It comes only once the other findings are mended too.
  bool is_hidden = false;
};

enum class Cause : std::uint8_t { kDevice, kInput, kGc, kMoreWork, kHostCode, kCpuStarved };

/// Both in a typical step of those that are affected.
struct VitalsAgainstPeers {
  Vitals own;
  Vitals usual;
};

/// A sentence of the verdict, what backs it, and what to do.
struct Statement {
  std::string claim;
  std::string evidence;
  std::string advice;
};

/// One reason why a job is slower than it could be, or has stopped.
struct Finding {
  enum class Kind : std::uint8_t {
    kSlowRank,
    kSlowStage,
    kSlowLink,
    kImbalance,
    kStall,
    kPeriodic,
    kSlowdown,
    kInputBound,
    kHostBound,
    kCommunicationBound,
    kHang,
    kCrash,
  };
  enum class Pattern : std::uint8_t { kAlways, kSomeSteps, kSinceFirstStep };

  Kind kind = Kind::kSlowRank;
  std::vector<Rank> ranks;
  std::optional<std::int64_t> stage;
  // These two are empty if unknown, or if there is more than one.
  std::string group;
  std::string host;
  std::optional<Culprit> culprit;
  std::optional<Cause> cause;
  Pattern pattern = Pattern::kAlways;
  /// Those that it shows in.
  std::vector<StepId> steps;
  Gain gain;

  // The rest is evidence, of which each kind has some.

  /// What the subject takes, and what is usual: a step's work, a transfer, or a whole step.
  Nanos time = 0;
  Nanos usual = 0;
  /// In how many rounds it was high, of those in which it was compared.
  std::size_t high_rounds = 0;
  std::size_t rounds = 0;
  /// The ranks, stages or links that it was compared with. None for a rank against its own past.
  std::int64_t peer_count = 0;
  std::optional<Arrivals> arrivals;
  VitalsAgainstPeers vitals;
  /// Its stream is slower throughout, and in no range more than in the others.
  bool is_in_all_phases = false;
  /// Most of this host's ranks are slow, and the job has other hosts.
  bool is_host_slow = false;
  /// The times cannot rule out another explanation: a slow rank or host for a stage, larger
  /// messages for a link, more to do for a rank that has experts or no replica, or the ranks
  /// that are not in the input for a bound.
  bool is_ambiguous = false;
  std::optional<Operation> operation;
  /// Those that always work less than their peers, where none works more.
  std::vector<Rank> fast_ranks;
  /// Of a slow stage: it, and any that have as much to do.
  std::vector<std::int64_t> stages;
  /// Of what strikes the whole job: the ranks whose work grew, if most did not. Where none did, the
  /// time went into transfers.
  std::vector<Rank> grown_ranks;
  bool is_in_transfers = false;
  /// Of a bound, a hang or a crash, which come in words. The last two have no gain.
  Statement account;

  bool is_stop() const { return kind >= Kind::kHang; }
  bool is_bound() const { return kind >= Kind::kInputBound && !is_stop(); }
  Rank rank() const { return ranks.front(); }
  /// Of a stall.
  bool is_moving() const { return ranks.size() > 1 && high_rounds > 2; }
};

std::string_view name_of(Finding::Kind kind);
std::string_view name_of(Cause cause);

Statement put_in_words(const Finding& finding);

/// For the slow ranks of one host, of which `worst` is one.
Statement describe_slow_host(const Finding& worst, const std::vector<Rank>& ranks);
/// For a rank that stands out, where that is too little for a verdict.
Statement describe_guess(const Finding& guess);

}  // namespace stepwatch

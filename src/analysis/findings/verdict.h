#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/comm/absent_rank.h"
#include "analysis/ranges/names.h"
#include "base/ids.h"
#include "base/time.h"
#include "table/table.h"

namespace stepwatch {

/// The range in which time is lost.
struct Culprit {
  QualifiedName range;
  bool on_device = false;
  /// In a step that is affected.
  Nanos excess = 0;
  /// What the range takes on a peer.
  Nanos peers = 0;

  std::optional<double> ratio() const {
    if (peers <= 0) return std::nullopt;
    return 1 + static_cast<double>(excess) / static_cast<double>(peers);
  }
};

/// What the collectives of the affected steps say about a rank.
struct Arrivals {
  std::int64_t collectives = 0;
  std::int64_t last_at = 0;
  /// Both in a typical step.
  Nanos own_wait = 0;
  Nanos peers_wait = 0;
};

struct Straggler {
  Rank rank = 0;
  /// Empty if unknown.
  std::string host;
  /// Most of this host's ranks are slow, and the job has other hosts.
  bool is_host_slow = false;
  bool is_always_slow = true;
  std::vector<StepId> slow_steps;
  /// Of those that were judged, how many it has.
  std::size_t compared_steps = 0;
  std::int64_t peer_count = 0;
  /// Over all steps that were judged, slow or not.
  Nanos excess_per_step = 0;
  double share_of_step = 0;
  std::optional<Culprit> culprit;
  std::optional<Arrivals> arrivals;
};

/// One step in which a rank that is no straggler held its peers up.
struct Stall {
  Rank rank = 0;
  StepId step = 0;
  Nanos excess = 0;
};

/// Why ranks cannot be judged.
enum class Blindness : std::uint8_t {
  /// Their collectives ran on devices that were not captured.
  kHostOnly,
  kLostTasks,
  /// Their steps are ranges, and they wait outside those.
  kPartialSteps,
  /// They have no ranks and no collectives, and so may be separate jobs.
  kUnrelated,
};

struct Verdict {
  enum class Status : std::uint8_t {
    // The findings come first.
    kStraggler,
    kUneven,
    kMovingStall,
    kIsolatedStall,
    kBalanced,
    /// Nothing was found, but the input could not have shown it.
    kCannotTell,
    kOneRank,
    kNoSteps,
    kNoPeers,
    kFewSteps,
  };

  Status status = Status::kOneRank;
  std::vector<StepId> judged_steps;
  /// Warm-up and stub steps.
  std::vector<StepId> skipped_steps;
  /// How many ranks the job has at least, read or not.
  std::uint64_t known_ranks = 0;
  /// The ranks that were compared with each other; a rank without peers is in none.
  std::vector<std::vector<Rank>> peer_groups;
  std::vector<Rank> without_peers;
  /// Whether communication was recorded, without which waiting looks like work.
  bool sees_waiting = true;
  std::map<Blindness, std::vector<Rank>> blind_spots;
  /// Those that are not in the input, and the one of them that others wait for most.
  std::vector<Rank> awaited_ranks;
  std::optional<AbsentRank> most_awaited;

  /// Worst first.
  std::vector<Straggler> stragglers;
  /// Only with too few steps.
  std::optional<Straggler> likeliest;

  /// Ranks that always work less than their peers, where none works more, and the most by which.
  std::vector<Rank> fast_ranks;
  Nanos fast_by = 0;

  std::vector<Stall> stalls;
  std::optional<Culprit> stall_culprit;
  Nanos stall_excess_per_step = 0;
  double stall_share_of_step = 0;

  bool has_finding() const { return status < Status::kBalanced; }

  /// For each of `ranks`, which are in order, the place of its peer group. Those in none get the
  /// place after the last.
  template <class OfRank>
  std::vector<std::size_t> groups_of(const std::vector<OfRank>& ranks) const {
    std::vector<std::size_t> places(ranks.size(), peer_groups.size());
    for (std::size_t place = 0; place < peer_groups.size(); ++place) {
      for (const Rank rank : peer_groups[place]) {
        places[std::ranges::lower_bound(ranks, rank, {}, &OfRank::rank) - ranks.begin()] = place;
      }
    }
    return places;
  }
};

/// A sentence of the verdict, and what backs it.
struct Statement {
  std::string claim;
  std::string evidence;
};

/// The verdict in words, most important first, naming at most `most` stragglers one by one.
std::vector<Statement> put_in_words(const Verdict& verdict, std::size_t most);

/// The first of those sentences.
inline std::string headline_of(const Verdict& verdict) {
  return put_in_words(verdict, 1).front().claim;
}

/// `verdict`, `stragglers` and `stalls`.
std::vector<Table> verdict_tables(const Verdict& verdict);

}  // namespace stepwatch

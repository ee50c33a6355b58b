#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/comm/absent_rank.h"
#include "analysis/findings/finding.h"
#include "analysis/findings/outline.h"
#include "analysis/graph/step_picture.h"
#include "table/table.h"

namespace stepwatch {

/// One step in which a rank that is not slow as a rule held its peers up.
struct Stall {
  Rank rank = 0;
  StepId step = 0;
  Nanos excess = 0;
};

/// How long a step took, and what it would take with the findings of ranks and links mended.
struct StepPace {
  StepId step = 0;
  double real = 0;
  double calm = 0;
};

/// Why a cause could be there and not be seen.
enum class Blindness : std::uint8_t {
  /// Their collectives ran on devices that were not captured.
  kHostOnly,
  kLostTasks,
  /// They wait outside their steps.
  kPartialSteps,
  /// They have no ranks and no collectives, and so may be separate jobs.
  kUnrelated,
  kUntimedWaits,
  kUnknownPeers,
  /// The members of a collective give it different steps.
  kShiftedSteps,
  kAbsentMembers,
  kUnmatched,
  kNoWaits,
  /// The graph does not give the real times back.
  kUnexplained,
  /// They idle with nothing recorded, which may be waiting.
  kIdle,
  /// Others wait for them, but no other rank does the same work.
  kNoPeers,
  /// They wait for their neighbours in a ring, or for a slow link to them.
  kRing,
  /// Their attention takes longer, in a ring.
  kCausalMask,
  /// Their transfers are slower than a few like them, which the layout may explain.
  kUnevenLinks,
  /// They work a little longer, on a host where their peers wait for a CPU as long.
  kCrowded,
};

struct Verdict {
  /// How far it got.
  enum class Reach : std::uint8_t { kOneRank, kNoSteps, kFewSteps, kJudged };

  Reach reach = Reach::kOneRank;
  std::vector<StepId> judged_steps;
  /// Warm-up and stub steps.
  std::vector<StepId> skipped_steps;
  /// How many ranks the job has at least, read or not.
  std::uint64_t known_ranks = 0;
  std::size_t judged_ranks = 0;
  /// The ranks that were compared with each other; a rank without peers is in none.
  std::vector<std::vector<Rank>> peer_groups;
  std::vector<Rank> without_peers;
  std::map<Blindness, std::vector<Rank>> blind_spots;
  /// Those that wait, as the replay shows, in a way that was not recorded.
  std::vector<Rank> wait_untraced;
  /// Those that are not in the input, and the one of them that others wait for most.
  std::vector<Rank> awaited_ranks;
  std::optional<AbsentRank> most_awaited;

  /// A hang or a crash, which comes before the findings.
  std::optional<Finding> stop;
  /// The greatest gain first.
  std::vector<Finding> findings;
  std::optional<StepOutline> outline;
  /// Whether there are kernels, even if too many were lost for an outline.
  bool has_kernels = false;
  /// Only where there is too little for a verdict.
  std::optional<Finding> likeliest;
  std::vector<Stall> stalls;
  std::optional<double> slowdown;
  std::optional<double> replay_error;
  /// Of the steps that were replayed, for the trends of a run that is judged in stretches.
  std::vector<StepPace> pace;
  /// Only on request.
  std::vector<StepPicture> pictures;

  /// The first of a kind; null if there is none.
  const Finding* find(Finding::Kind kind) const {
    const auto found = std::ranges::find(findings, kind, &Finding::kind);
    return found != findings.end() ? &*found : nullptr;
  }
  /// Whether some finding is more than a bound.
  bool has_fault() const { return !std::ranges::all_of(findings, &Finding::is_bound); }
  /// Whether no fault was found, but the input could not have shown one.
  bool cannot_tell() const {
    return !has_fault() && (!blind_spots.empty() || (reach == Reach::kJudged && most_awaited));
  }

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

/// The verdict in words, most important first, with at most `most` findings one by one.
std::vector<Statement> put_in_words(const Verdict& verdict, std::size_t most);

/// The first of those sentences.
inline std::string headline_of(const Verdict& verdict) {
  return put_in_words(verdict, 1).front().claim;
}

/// Why it cannot tell, in a sentence.
std::string doubt_of(const Verdict& verdict);

/// `verdict`, `findings`, `shares`, `stragglers` and `stalls`.
std::vector<Table> verdict_tables(const Verdict& verdict);

}  // namespace stepwatch

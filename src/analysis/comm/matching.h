#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/comm/clock.h"
#include "analysis/comm/collective.h"

/// Matching finds which collectives of different ranks are one and the same, and how much of each
/// was waiting. It is a pure function, and all that follows reads its result.
///
/// Collectives match within their group, by number or by order (series.h). A file may name neither
/// the group nor the peer of a send. Those are then read from the times, since the members of a
/// collective end together (group_inference.h, peer_inference.h). The matches give the offsets of
/// the clocks (clock.h), which in turn show the matches that cannot be true. What stays in doubt is
/// left unmatched, because a wrong match invents a wait.
namespace stepwatch {

/// What matching needs of a rank. All times are by its host's clock.
struct RankCollectives {
  Rank rank = 0;
  std::string_view host;
  /// In the order of time.
  const Collectives* collectives = nullptr;
};

/// One rank's part in a collective, as indices into the ranks and into its collectives.
struct Member {
  std::uint32_t rank = 0;
  std::uint32_t index = 0;
};

using Members = PackedRows<Member>::Span;

struct Communication {
  /// In order.
  std::vector<RankCollectives> ranks;
  std::span<const CollectiveKind> kinds;
  std::span<const DeclaredGroup> groups;
  std::optional<std::int64_t> world_size;

  const Collectives& of_rank(std::uint32_t rank) const { return *ranks[rank].collectives; }
  STEPWATCH_INLINE Collective part(Member member) const {
    return of_rank(member.rank)[member.index];
  }
  const CollectiveKind& kind_of(Member member) const { return kinds[part(member).kind]; }
  const CollectiveKind& kind_of(const Collective& collective) const {
    return kinds[collective.kind];
  }
  /// Its index in `ranks`; empty if it is not in the input.
  std::optional<std::uint32_t> index_of(Rank rank) const;
};

struct Group {
  /// Empty where no file gives one.
  std::string name;
  /// In order. Where no file lists them, those that were seen.
  std::vector<Rank> ranks;
  std::optional<std::int64_t> size;
  std::optional<GroupRole> role;
};

struct Match {
  std::uint32_t group = 0;
  /// Its place among Matching::members.
  std::uint32_t first = 0;
  std::uint32_t count = 0;
  Operation operation = Operation::kOther;
  bool lacks_members = false;
  /// Its group or its peer was read from the times.
  bool is_inferred = false;
  /// From the last arrival to the first end after it; 0 unless some member knows its end.
  Nanos transfer = 0;
  bool is_timed = false;
  /// The index of the rank that came last, unless several did or an absent one did.
  std::optional<std::uint32_t> last;
  /// The most that any member gives.
  std::optional<std::int64_t> bytes;
};

/// What became of one rank's collective.
struct Outcome {
  enum class State : std::uint8_t {
    kMatched,
    /// It is matched, and ended before another member arrived, as the root of a broadcast can.
    kLeftEarly,
    /// No other member is in the input.
    kAlone,
    kPeerAbsent,
    kPeerUnknown,
    kCountsDiffer,
    /// By their times, it and its counterparts cannot be one collective.
    kTimesDiffer,
    kOnlyQueued,
  };

  State state = State::kOnlyQueued;
  std::uint32_t match = 0;
  Nanos wait = 0;
  /// What follows the wait. For the leg of a batch that another leg outlasted, it is less.
  Nanos transfer = 0;

  bool is_matched() const { return state <= State::kLeftEarly; }
};

using Outcomes = PackedRows<Outcome>;

struct Matching {
  std::vector<Group> groups;
  PackedRows<Match> matches;
  /// Of a message, the sender comes first.
  PackedRows<Member> members;
  /// For each collective of each rank.
  std::vector<Outcomes> outcomes;
  /// One for each rank.
  std::vector<Clock> clocks;

  Members members_of(const Match& match) const { return members.span(match.first, match.count); }
  STEPWATCH_INLINE Outcome outcome_of(Member member) const {
    return outcomes[member.rank][member.index];
  }
};

Matching match_collectives(const Communication& communication);

}  // namespace stepwatch

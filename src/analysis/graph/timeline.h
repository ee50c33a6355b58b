#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "analysis/job/job.h"

namespace stepwatch {

constexpr std::uint32_t kNoMatch = UINT32_MAX;

/// A rank's part in a collective, as the graph sees it.
struct Exchange {
  Interval time;
  Dependencies ties;
  std::uint32_t match = kNoMatch;
  /// Whether its transfer follows the last arrival at the match, or else its own start.
  bool awaits_members = false;
  Nanos transfer = 0;
  bool is_send = false;
  bool is_receive = false;
  /// 0 if unknown.
  std::int64_t bytes = 0;
};

/// Some ranks of a job, cut into rounds of which each can be made into a graph by itself. A round
/// is a step or, in a capture without steps, the time between two collectives. A lane is a rank.
class Timeline {
 public:
  static Timeline of_steps(const Job& job, std::span<const JobRank* const> ranks,
                           std::span<const StepId> steps);
  static Timeline of_collectives(const Job& job, std::span<const JobRank* const> ranks);
  /// For ranks of which only the time that they were `blocked` in each step is known. They are
  /// taken to meet once, at its end.
  static Timeline of_sums(const Job& job, std::span<const JobRank* const> ranks,
                          std::span<const StepId> steps,
                          const std::function<Nanos(const JobRank&, const StepFigures&)>& blocked);

  const Job& job() const { return *job_; }
  std::size_t lanes() const { return lanes_.size(); }
  std::size_t rounds() const { return steps_.size(); }
  const JobRank& rank(std::size_t lane) const { return *lanes_[lane].rank; }
  /// One for each round.
  std::span<const std::optional<StepId>> steps() const { return steps_; }
  bool has_steps() const { return !steps_.empty() && steps_.front(); }
  bool is_of_sums() const { return !least_blocked_.empty(); }
  /// The share of the matches whose members lie in different rounds, and that are left out.
  double share_split() const { return share_split_; }

  /// Empty if the rank lacks the round, or some of its events.
  std::optional<Interval> window(std::size_t lane, std::size_t round) const;
  void drop(std::size_t lane, std::size_t round) { lanes_[lane].windows[round].is_whole = false; }
  /// The window's start, by a clock that all lanes share.
  Nanos aligned_start(std::size_t lane, std::size_t round) const;

  std::size_t count_exchanges(std::size_t lane, std::size_t round) const;
  /// Replaces `exchanges` by those of the window, in the order of their starts.
  void load(std::size_t lane, std::size_t round, std::vector<Exchange>& exchanges) const;

  /// A collective without a match is taken to wait for nobody. While this is set, it keeps its real
  /// length instead.
  void keep_unknown_waits(bool are_kept) { keeps_unknown_waits_ = are_kept; }

  /// The gaps in these slots of a lane are waiting that was not recorded, and so no work.
  std::set<std::size_t>& waiting_slots(std::size_t lane) { return lanes_[lane].waiting_slots; }
  const std::set<std::size_t>& waiting_slots(std::size_t lane) const {
    return lanes_[lane].waiting_slots;
  }

 private:
  struct Window {
    Interval time;
    /// Its part of the lane's `order`.
    std::uint32_t first = 0;
    std::uint32_t count = 0;
    /// Only in a timeline of sums.
    Nanos blocked = 0;
    bool is_whole = false;
  };
  struct Lane {
    const JobRank* rank = nullptr;
    std::vector<Window> windows;
    /// Indices into the rank's collectives.
    PackedRows<std::uint32_t> order;
    /// By kind. It stands for the transfer of a collective that has no match.
    std::map<std::uint32_t, Nanos> shortest;
    std::set<std::size_t> waiting_slots;

    /// Takes the round and the index of each collective.
    void put_in_order(std::vector<std::pair<std::size_t, std::uint32_t>> placed);
  };
  using RoundOf = std::function<std::optional<std::size_t>(std::optional<StepId>, const Outcome&)>;

  Timeline(const Job& job, std::span<const JobRank* const> ranks, std::size_t rounds);
  void take_windows(std::span<const StepId> steps);
  void sort_into_rounds(const RoundOf& round_of);
  void end_windows_at_collectives();
  Exchange describe(const Lane& lane, std::uint32_t index) const;

  const Job* job_;
  std::vector<Lane> lanes_;
  std::vector<std::optional<StepId>> steps_;
  std::set<std::uint32_t> split_matches_;
  double share_split_ = 0;
  bool keeps_unknown_waits_ = false;
  /// By round.
  std::vector<Nanos> least_blocked_;
  /// By kind. Where a file names no stream, each group is taken to have its own.
  std::vector<std::int32_t> streams_;
};

}  // namespace stepwatch

#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "analysis/hang/standing.h"

namespace stepwatch {

/// Who waits for whom in a job that stands still. A rank waits in an operation, and an operation
/// for the members that have not reached it, so a barrier of N ranks has N edges and not N squared.
class WaitGraph {
 public:
  /// Ranks are known by their places in the list of standings.
  using Place = std::size_t;

  struct Pending {
    /// As its first waiter has it.
    Call call;
    std::vector<Rank> members;
    /// Whether they are all of its members, and not only those that were seen to use its group.
    bool knows_members = true;
    std::vector<Place> waiters;
    std::vector<Place> absent;
    /// The members of which nothing is known.
    std::vector<Rank> unknown;
    /// Those that have put another operation in its place.
    std::vector<Place> differing;
    /// A member has finished it, though it needs all.
    bool is_finished_elsewhere = false;
  };

  /// `ranks` are in order, and must outlive this.
  explicit WaitGraph(std::span<const Standing> ranks);

  std::span<const Standing> ranks() const { return ranks_; }
  const std::vector<Pending>& operations() const { return operations_; }
  /// The indices of the operations that a rank waits in, and of those that wait for it.
  const std::vector<std::size_t>& waits_of(Place rank) const { return waits_[rank]; }
  const std::vector<std::size_t>& waiting_for(Place rank) const { return awaited_in_[rank]; }

  /// The ranks that wait for `roots`, then those that wait for these, and so on.
  std::vector<std::vector<Place>> layers_behind(std::span<const Place> roots) const;
  /// Ranks that wait for each other and for nobody else. Empty if there are none.
  std::vector<Place> find_deadlock() const;

 private:
  std::optional<Place> place_of(Rank rank) const;
  void list_members(const Standing& waiter, Pending& operation) const;
  void check_member(Place member, const Standing& waiter, Pending& operation) const;
  std::size_t find_or_add(const Standing& waiter, const Call& call);
  std::vector<bool> reach_from(Place rank) const;

  std::span<const Standing> ranks_;
  Rank world_size_ = 0;
  std::vector<Pending> operations_;
  /// By group, its first member or the peer, number and operation.
  std::map<std::tuple<std::string, Rank, std::optional<std::int64_t>, Operation>, std::size_t>
      known_;
  std::vector<std::vector<std::size_t>> waits_;
  std::vector<std::vector<std::size_t>> awaited_in_;
};

}  // namespace stepwatch

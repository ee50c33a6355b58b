#pragma once

#include <span>
#include <vector>

#include "sim/scenario.h"

namespace stepwatch::sim {

struct Group {
  Axis axis = Axis::kWorld;
  /// In order.
  std::vector<Rank> members;
};

constexpr int kNoGroup = -1;
constexpr int kWorldGroup = 0;

constexpr Rank host_of(Rank rank) { return rank / kRanksPerHost; }

/// `ranks` are in order.
inline bool share_host(std::span<const Rank> ranks) {
  return host_of(ranks.front()) == host_of(ranks.back());
}

/// Places ranks as Megatron-LM does: tensor or expert neighbours first, then replicas, then stages.
class Topology {
 public:
  explicit Topology(const Scenario& job);

  /// A group's index is its name, since PyTorch numbers groups as they are made.
  const std::vector<Group>& groups() const { return groups_; }
  /// kNoGroup if the rank would be alone in it.
  int group_of(Rank rank, Axis axis) const;

  int stage_of(Rank rank) const { return static_cast<int>(rank) / stage_size_; }
  std::vector<Rank> ranks_of_stage(int stage) const;
  /// In the next stage for 1 and the previous for -1, around the ends.
  Rank neighbour(Rank rank, int direction) const;
  /// Equal for ranks that work on the same samples.
  int batch_of(Rank rank) const { return static_cast<int>(rank) % stage_size_ / tensor_; }

 private:
  template <class Key>
  void split(Axis axis, int count, Key key);

  int ranks_;
  int stage_size_;
  int tensor_;
  std::vector<Group> groups_;
  /// By rank.
  std::vector<std::vector<int>> memberships_;
};

}  // namespace stepwatch::sim

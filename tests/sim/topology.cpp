#include "sim/topology.h"

#include <numeric>

namespace stepwatch::sim {

template <class Key>
void Topology::split(Axis axis, int count, Key key) {
  if (count == ranks_ && axis != Axis::kWorld) return;
  const int first = static_cast<int>(groups_.size());
  groups_.resize(first + count, {axis});
  for (int rank = 0; rank < ranks_; ++rank) {
    groups_[first + key(rank)].members.push_back(rank);
    memberships_[rank].push_back(first + key(rank));
  }
}

Topology::Topology(const Scenario& job)
    : ranks_(job.ranks()),
      stage_size_(ranks_ / job.stages),
      tensor_(job.tensor),
      memberships_(ranks_) {
  split(Axis::kWorld, 1, [](int) { return 0; });
  if (job.layout == Layout::kDdp || job.layout == Layout::kFsdp) return;
  const int width = job.tensor * job.experts;
  const bool has_experts = job.layout == Layout::kExpert;
  split(Axis::kData, job.stages * width,
        [&](int rank) { return stage_of(rank) * width + rank % width; });
  split(has_experts ? Axis::kExpert : Axis::kTensor, ranks_ / width,
        [&](int rank) { return rank / width; });
  if (has_experts) return;
  split(Axis::kModel, job.replicas, [&](int rank) { return batch_of(rank); });
  split(Axis::kPipeline, stage_size_, [&](int rank) { return rank % stage_size_; });
}

int Topology::group_of(Rank rank, Axis axis) const {
  for (const int group : memberships_[rank]) {
    if (groups_[group].axis == axis) return group;
  }
  return kNoGroup;
}

std::vector<Rank> Topology::ranks_of_stage(int stage) const {
  std::vector<Rank> ranks(stage_size_);
  std::iota(ranks.begin(), ranks.end(), Rank{stage} * stage_size_);
  return ranks;
}

Rank Topology::neighbour(Rank rank, int direction) const {
  return (rank + ranks_ + Rank{direction} * stage_size_) % ranks_;
}

}  // namespace stepwatch::sim

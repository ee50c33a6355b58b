#include "analysis/hang/wait_graph.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/interruption.h"

namespace stepwatch {
namespace {

/// A world size beyond this is a mistake.
constexpr Rank kLargestWorld = 1 << 20;

const CallGroup* group_of(const Standing& rank, const Call& call) {
  const auto found = std::ranges::find(rank.groups, call.group, &CallGroup::name);
  return found != rank.groups.end() ? &*found : nullptr;
}

bool is_counterpart(const Call& call, Rank caller, const Call& other) {
  return other.group == call.group && has_one_partner(other.operation) &&
         other.operation != call.operation && other.peer.value_or(caller) == caller;
}

}  // namespace

WaitGraph::WaitGraph(std::span<const Standing> ranks)
    : ranks_(ranks), waits_(ranks.size()), awaited_in_(ranks.size()) {
  for (const Standing& one : ranks) {
    world_size_ = std::max({world_size_, std::min(one.rank, kLargestWorld - 1) + 1,
                            one.world_size <= kLargestWorld ? one.world_size.value_or(0) : 0});
  }
  for (Place place = 0; place < ranks.size(); ++place) {
    const Standing& rank = ranks[place];
    for (const Call& call : rank.blocking) waits_[place].push_back(find_or_add(rank, call));
    // It cannot be past a collective that another member has yet to reach.
    if (rank.unawaited) {
      const std::size_t index = find_or_add(rank, *rank.unawaited);
      if (!operations_[index].absent.empty()) waits_[place].push_back(index);
    }
    for (const std::size_t index : waits_[place]) operations_[index].waiters.push_back(place);
  }
  for (std::size_t index = 0; index < operations_.size(); ++index) {
    for (const Place member : operations_[index].absent) awaited_in_[member].push_back(index);
  }
}

std::optional<WaitGraph::Place> WaitGraph::place_of(Rank rank) const {
  const auto found = std::ranges::lower_bound(ranks_, rank, {}, &Standing::rank);
  if (found == ranks_.end() || found->rank != rank) return std::nullopt;
  return found - ranks_.begin();
}

void WaitGraph::list_members(const Standing& waiter, Pending& operation) const {
  const Call& call = operation.call;
  const CallGroup* group = group_of(waiter, call);
  if (has_one_partner(call.operation)) {
    operation.members = {waiter.rank, call.peer.value_or(waiter.rank)};
    operation.knows_members = call.peer.has_value();
  } else if (group != nullptr && !group->members.empty()) {
    operation.members = group->members;
  } else if (call.group.empty() || (group != nullptr && group->has_all_ranks)) {
    operation.members.resize(world_size_);
    std::iota(operation.members.begin(), operation.members.end(), 0);
    operation.knows_members = !call.group.empty() && waiter.world_size.has_value();
  } else {
    for (const Standing& other : ranks_) {
      if (other.progress.contains(call.group)) operation.members.push_back(other.rank);
    }
    operation.knows_members = false;
  }
}

void WaitGraph::check_member(Place member, const Standing& waiter, Pending& operation) const {
  const Call& call = operation.call;
  const Standing& other = ranks_[member];
  if (has_one_partner(call.operation) || !call.sequence) {
    const bool has_come = std::ranges::any_of(other.blocking, [&](const Call& own) {
      if (has_one_partner(call.operation)) return is_counterpart(call, waiter.rank, own);
      return call.group.empty() || own.group.empty() || own.group == call.group;
    });
    if (!has_come && &other != &waiter) operation.absent.push_back(member);
    return;
  }
  const auto known = other.progress.find(call.group);
  const GroupProgress progress = known != other.progress.end() ? known->second : GroupProgress();
  const auto own = waiter.progress.find(call.group);
  // Nobody can finish more than this rank has issued. Such a number counts sends and receives.
  const bool is_credible = own != waiter.progress.end() && progress.finished <= own->second.issued;
  if (progress.reached < call.sequence ||
      (!is_credible && !progress.issued && is_symmetric(call.operation))) {
    operation.absent.push_back(member);
  } else if (progress.reached == call.sequence && progress.reached_operation != call.operation &&
             progress.reached_operation != Operation::kOther &&
             call.operation != Operation::kOther) {
    operation.differing.push_back(member);
  } else if (is_credible && is_symmetric(call.operation) && progress.finished >= call.sequence) {
    operation.is_finished_elsewhere = true;
  }
}

std::size_t WaitGraph::find_or_add(const Standing& waiter, const Call& call) {
  // Groups that were split from one can have one name.
  const CallGroup* group = group_of(waiter, call);
  const Rank first = group != nullptr && !group->members.empty() ? group->members.front() : 0;
  if (!has_one_partner(call.operation)) {
    const auto [entry, is_new] =
        known_.try_emplace({call.group, first, call.sequence, call.operation}, operations_.size());
    if (!is_new) return entry->second;
  }
  check_interruption();
  Pending operation{call};
  list_members(waiter, operation);
  for (const Rank member : operation.members) {
    const std::optional<Place> place = place_of(member);
    const bool is_unrecorded = place && (ranks_[*place].state == ProcessState::kFailed ||
                                         ranks_[*place].state == ProcessState::kStopped);
    if (place && !is_unrecorded) {
      check_member(*place, waiter, operation);
    } else {
      operation.unknown.push_back(member);
    }
  }
  operation.is_finished_elsewhere &= operation.absent.empty();
  operations_.push_back(std::move(operation));
  return operations_.size() - 1;
}

std::vector<std::vector<WaitGraph::Place>> WaitGraph::layers_behind(
    std::span<const Place> roots) const {
  std::vector<bool> is_placed(ranks_.size());
  std::vector<bool> is_followed(operations_.size());
  for (const Place root : roots) is_placed[root] = true;
  std::vector<std::vector<Place>> layers;
  for (std::vector<Place> ahead(roots.begin(), roots.end()); !ahead.empty();) {
    std::vector<Place> layer;
    const auto follow = [&](std::size_t index) {
      if (is_followed[index]) return;
      is_followed[index] = true;
      for (const Place waiter : operations_[index].waiters) {
        if (!is_placed[waiter]) layer.push_back(waiter);
        is_placed[waiter] = true;
      }
    };
    for (const Place rank : ahead) std::ranges::for_each(awaited_in_[rank], follow);
    if (!layer.empty()) layers.push_back(layer);
    ahead = std::move(layer);
  }
  return layers;
}

std::vector<bool> WaitGraph::reach_from(Place rank) const {
  std::vector<bool> is_reached(ranks_.size());
  std::vector<bool> is_followed(operations_.size());
  for (std::vector<Place> open = {rank}; !open.empty();) {
    const Place waiter = open.back();
    open.pop_back();
    for (const std::size_t index : waits_[waiter]) {
      if (is_followed[index]) continue;
      is_followed[index] = true;
      for (const Place member : operations_[index].absent) {
        if (!is_reached[member]) open.push_back(member);
        is_reached[member] = true;
      }
    }
  }
  return is_reached;
}

std::vector<WaitGraph::Place> WaitGraph::find_deadlock() const {
  // Whoever waits for a rank that is in no deadlock, however far down the line, is in none either.
  std::vector<bool> is_ruled_out(ranks_.size());
  for (Place start = 0; start < ranks_.size(); ++start) {
    if (is_ruled_out[start]) continue;
    check_interruption();
    std::vector<bool> is_behind(ranks_.size());
    is_behind[start] = is_ruled_out[start] = true;
    for (const std::vector<Place>& layer : layers_behind({&start, 1})) {
      for (const Place rank : layer) is_behind[rank] = is_ruled_out[rank] = true;
    }
    const std::vector<bool> is_ahead = reach_from(start);
    std::vector<Place> cycle;
    bool is_closed = is_ahead[start];
    for (Place rank = 0; rank < ranks_.size() && is_closed; ++rank) {
      if (!is_ahead[rank]) continue;
      cycle.push_back(rank);
      is_closed = is_behind[rank] && std::ranges::all_of(waits_[rank], [&](std::size_t index) {
                    return operations_[index].unknown.empty();
                  });
    }
    if (is_closed) return cycle;
  }
  return {};
}

}  // namespace stepwatch

#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "analysis/graph/chain.h"

/// What depends on what, in one round of a job.
///
/// A node is a moment, and an edge says that one comes at least so long after another. Each rank is
/// a chain of work (chain.h). A collective starts when the chain lets it go and its stream is free,
/// and ends a transfer after its last member has started. The chain goes on when those that it
/// waited for have ended. A second chain is the host's launches, which nothing can overtake. It
/// matters where a rank's waiting has hidden a host that is nearly as slow as the one that it
/// waited for.
///
/// With its real weights the graph gives the real times back. A what-if multiplies some of them.
/// Each edge has a label, which is its index among those factors.
namespace stepwatch {

class StepGraph {
 public:
  using Node = std::uint32_t;
  using Label = std::uint32_t;
  /// Of edges that no what-if changes.
  static constexpr Label kFixed = 0;

  struct Edge {
    Node from = 0;
    Node to = 0;
    Label label = kFixed;
    Nanos weight = 0;
  };

  struct Lane {
    bool is_present = false;
    /// Its nodes are numbered from this one on.
    Node start = 0;
    Node end = 0;
    /// The latest launch before the round, and in it.
    Node host_start = 0;
    Node host_end = 0;
    std::uint32_t first_slot = 0;
    std::uint32_t slot_count = 0;
  };

  /// A match that has a member here.
  struct Meeting {
    std::uint32_t match = 0;
    Node arrival = 0;
  };

  /// Returns false if no order of the nodes agrees with the edges.
  bool load(const Timeline& timeline, std::size_t round);

  std::size_t round() const { return round_; }
  std::size_t node_count() const { return node_count_; }
  /// Each comes after all that lead to its start.
  const PackedRows<Edge>& edges() const { return sorted_; }
  std::span<const Lane> lanes() const { return lanes_; }
  std::uint32_t lane_of(Node node) const;
  std::span<const Slot> slots(std::size_t lane) const {
    return std::span(slots_).subspan(lanes_[lane].first_slot, lanes_[lane].slot_count);
  }
  std::span<const Meeting> meetings() const { return meetings_; }

  /// The index of the meeting that follows a slot, if one does.
  std::optional<std::uint32_t> meeting_after(std::size_t lane, std::size_t slot) const {
    const std::uint32_t meeting = meeting_after_[lanes_[lane].first_slot + slot];
    return meeting != kNoMeeting ? std::optional(meeting) : std::nullopt;
  }

  // Each slot has three labels, and after all of those each meeting has two.
  std::size_t label_count() const { return transfer_label(meetings_.size()); }
  Label work_label(std::size_t lane, std::size_t slot) const {
    return static_cast<Label>(1 + kLabelsOfSlot * (lanes_[lane].first_slot + slot));
  }
  Label gap_label(std::size_t lane, std::size_t slot) const { return work_label(lane, slot) + 1; }
  Label launching_label(std::size_t lane, std::size_t slot) const {
    return work_label(lane, slot) + 2;
  }
  /// A transfer is multiplied by both: for the speed of its link, and for its size.
  Label transfer_label(std::size_t meeting) const {
    return static_cast<Label>(first_transfer_label_ + 2 * meeting);
  }
  Label size_label(std::size_t meeting) const { return transfer_label(meeting) + 1; }
  bool is_transfer(Label label) const { return label >= first_transfer_label_; }
  bool is_work(Label label) const { return !is_transfer(label) && label % kLabelsOfSlot != 0; }

 private:
  static constexpr Label kLabelsOfSlot = 3;
  static constexpr std::uint32_t kNoMeeting = UINT32_MAX;

  struct ExchangeNodes {
    Node start = 0;
    Node end = 0;
    /// Where the chain stood when the host launched it.
    Node launch = 0;
    std::uint32_t slot = 0;
    std::uint32_t meeting = kNoMeeting;
    bool is_joined = false;
  };

  bool build(const Timeline& timeline, bool are_sends_buffered);
  Node add_node() { return node_count_++; }
  void add_edge(Node from, Node to, Nanos weight, Label label = kFixed);
  void add_exchanges(bool are_sends_buffered);
  void add_work(std::size_t lane);
  void tie(const Chain::Point& point, Node node, std::size_t lane);
  void add_launches(std::size_t lane);
  bool sort_edges();

  std::size_t round_ = 0;
  std::vector<Lane> lanes_;
  std::vector<Slot> slots_;
  std::vector<Meeting> meetings_;
  std::vector<std::uint32_t> meeting_after_;
  Node node_count_ = 0;
  Label first_transfer_label_ = 0;
  PackedRows<Edge> sorted_;

  // Only while it is being built.
  Chain chain_;
  PackedRows<Edge> edges_;
  std::vector<ExchangeNodes> nodes_;
  std::unordered_map<std::uint32_t, std::uint32_t> meeting_of_;
};

}  // namespace stepwatch

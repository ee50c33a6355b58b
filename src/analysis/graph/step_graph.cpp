#include "analysis/graph/step_graph.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/interruption.h"

namespace stepwatch {

bool StepGraph::load(const Timeline& timeline, std::size_t round) {
  round_ = round;
  // A send waits for its receiver, unless the job would then have stood still.
  return build(timeline, /*are_sends_buffered=*/false) || build(timeline, true);
}

bool StepGraph::build(const Timeline& timeline, bool are_sends_buffered) {
  lanes_.assign(timeline.lanes(), {});
  slots_.clear();
  meetings_.clear();
  meeting_of_.clear();
  meeting_after_.clear();
  node_count_ = 0;
  sorted_ = {};
  std::size_t slot_count = 0;
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane)
    slot_count += timeline.count_exchanges(lane, round_) + 1;
  slots_.reserve(slot_count);
  meeting_after_.reserve(slot_count);
  first_transfer_label_ = static_cast<Label>(1 + kLabelsOfSlot * slot_count);
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    check_interruption();
    lanes_[lane].start = node_count_;
    if (!chain_.load(timeline, lane, round_)) continue;
    lanes_[lane] = {.is_present = true,
                    .start = add_node(),
                    .host_start = add_node(),
                    .first_slot = static_cast<std::uint32_t>(slots_.size()),
                    .slot_count = static_cast<std::uint32_t>(chain_.slots().size())};
    slots_.insert(slots_.end(), chain_.slots().begin(), chain_.slots().end());
    meeting_after_.resize(slots_.size(), kNoMeeting);
    add_exchanges(are_sends_buffered);
    add_work(lane);
    add_launches(lane);
  }
  return sort_edges();
}

std::uint32_t StepGraph::lane_of(Node node) const {
  const auto after = std::ranges::upper_bound(lanes_, node, {}, &Lane::start);
  return static_cast<std::uint32_t>(after - lanes_.begin() - 1);
}

void StepGraph::add_edge(Node from, Node to, Nanos weight, Label label) {
  edges_.push_back({from, to, label, weight});
}

void StepGraph::add_exchanges(bool are_sends_buffered) {
  nodes_.clear();
  const std::vector<Exchange>& exchanges = chain_.exchanges();
  for (const Exchange& exchange : exchanges) {
    const auto [stream_before, held_by] = chain_.queues()[nodes_.size()];
    const ExchangeNodes own{add_node(), add_node()};
    if (held_by)
      add_edge(nodes_[*held_by].end, own.start, exchange.time.start - exchanges[*held_by].time.end);
    if (stream_before && stream_before != held_by)
      add_edge(nodes_[*stream_before].end, own.start, 0);
    nodes_.push_back(own);
    if (exchange.match == kNoMatch) {
      add_edge(own.start, own.end, exchange.transfer);
      continue;
    }
    const auto [entry, is_new] = meeting_of_.try_emplace(exchange.match, meetings_.size());
    if (is_new) meetings_.push_back({exchange.match, add_node()});
    const Node arrival = meetings_[entry->second].arrival;
    nodes_.back().meeting = entry->second;
    add_edge(own.start, arrival, 0);
    const bool awaits = exchange.awaits_members && !(exchange.is_send && are_sends_buffered);
    add_edge(awaits ? arrival : own.start, own.end, exchange.transfer,
             transfer_label(entry->second));
  }
}

void StepGraph::add_work(std::size_t lane) {
  Node node = lanes_[lane].start;
  const auto go_on = [&](Nanos weight, Label label) {
    const Node next = add_node();
    add_edge(std::exchange(node, next), next, weight, label);
  };
  for (const Chain::Point& point : chain_.points()) {
    if (point.gap > 0) go_on(point.gap, gap_label(lane, point.slot));
    // What leads into a node must not hold up what has already left it.
    const bool is_target =
        point.kind == Chain::Point::Kind::kJoin || point.kind == Chain::Point::Kind::kEnd;
    if (point.work > 0 || is_target) go_on(point.work, work_label(lane, point.slot));
    tie(point, node, lane);
  }
}

void StepGraph::tie(const Chain::Point& point, Node node, std::size_t lane) {
  using enum Chain::Point::Kind;
  const auto join = [&](std::size_t index) {
    add_edge(nodes_[index].end, node,
             std::min<Nanos>(0, point.time - chain_.exchanges()[index].time.end));
    nodes_[index].is_joined = true;
  };
  if (point.kind == kEnd) {
    lanes_[lane].end = node;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (!nodes_[index].is_joined) join(index);
    }
    return;
  }
  if (point.kind == kJoin) return join(point.exchange);
  const Exchange& exchange = chain_.exchanges()[point.exchange];
  ExchangeNodes& own = nodes_[point.exchange];
  if (point.kind == kLaunch) {
    own.launch = node;
    return;
  }
  own.slot = point.slot;
  meeting_after_[lanes_[lane].first_slot + point.slot] = own.meeting;
  const Nanos delay = exchange.time.start - point.time;
  const bool is_held = chain_.queues()[point.exchange].held_by.has_value();
  add_edge(node, own.start,
           is_held ? std::min<Nanos>(delay, 0) : saturating_add(delay, point.blocked_for));
}

void StepGraph::add_launches(std::size_t lane) {
  const std::vector<Exchange>& exchanges = chain_.exchanges();
  std::vector<std::pair<Nanos, std::size_t>> order;
  for (const Exchange& exchange : exchanges)
    order.emplace_back(exchange.ties.launched, order.size());
  std::ranges::sort(order);
  Node host = lanes_[lane].host_start;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const auto [launched, index] = order[i];
    const Exchange& exchange = exchanges[index];
    // Nothing follows from a launch if the host has lost its lead again by the next.
    if (exchange.ties.follows_idle && i + 1 < order.size() &&
        exchanges[order[i + 1].second].ties.follows_idle)
      continue;
    const Node next = add_node();
    if (exchange.ties.follows_idle) {
      add_edge(nodes_[index].launch, next, std::min<Nanos>(0, launched - chain_.window().start));
    } else {
      add_edge(host, next, exchange.ties.launching, launching_label(lane, nodes_[index].slot));
      add_edge(next, nodes_[index].start, std::min<Nanos>(0, exchange.time.start - launched));
    }
    host = next;
  }
  lanes_[lane].host_end = host;
}

/// Kahn's algorithm.
bool StepGraph::sort_edges() {
  const PackedRows<Edge> edges = std::exchange(edges_, {});
  std::vector<std::uint32_t> ends(node_count() + 1);
  std::vector<std::uint32_t> unmet(node_count());
  for (const Edge& edge : edges) {
    ++ends[edge.from + 1];
    ++unmet[edge.to];
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<std::uint32_t> by_source(edges.size());
  for (std::uint32_t i = 0; i < edges.size(); ++i) by_source[ends[edges[i].from]++] = i;

  std::vector<Node> ready;
  for (Node node = 0; node < node_count(); ++node) {
    if (unmet[node] == 0) ready.push_back(node);
  }
  while (!ready.empty()) {
    const Node node = ready.back();
    ready.pop_back();
    for (std::uint32_t i = node > 0 ? ends[node - 1] : 0; i < ends[node]; ++i) {
      const Edge edge = edges[by_source[i]];
      sorted_.push_back(edge);
      if (--unmet[edge.to] == 0) ready.push_back(edge.to);
    }
  }
  return sorted_.size() == edges.size();
}

}  // namespace stepwatch

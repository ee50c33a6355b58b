#include "analysis/summary/range_tree.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

using Parent = std::optional<std::uint32_t>;

/// A place counts if a name spends at least this share of the time that it does in its main one.
constexpr double kLeastShareOfTree = 0.1;
constexpr int kDeepest = 64;

struct Node {
  Nanos time = 0;
  /// The places that count. An empty one is the top level.
  std::vector<Parent> places;
  std::vector<std::uint32_t> inner;
  std::size_t unplaced_outer = 0;
  bool is_placed = false;
  Parent parent;
  int depth = 0;
};

std::vector<Node> link_names(const NameTotals& totals, std::span<const QualifiedName> names) {
  std::vector<Node> nodes(names.size());
  auto edge = totals.nesting.begin();
  for (std::uint32_t index = 0; index < names.size(); ++index) {
    Node& node = nodes[index];
    node.time = totals.ranges.at(names[index]).host.sum();
    std::vector<std::pair<Nanos, Parent>> places;
    Nanos at_top = node.time;
    for (; edge != totals.nesting.end() && edge->first.first == names[index]; ++edge) {
      const auto outer = std::ranges::lower_bound(names, edge->first.second);
      if (outer == names.end() || *outer != edge->first.second) continue;
      at_top = std::max<Nanos>(0, at_top - edge->second);
      if (*outer != names[index]) places.emplace_back(edge->second, outer - names.begin());
    }
    if (at_top > 0 || places.empty()) places.emplace_back(at_top, std::nullopt);
    const auto most = static_cast<double>(std::ranges::max(places).first);
    for (const auto& [time, place] : places) {
      if (static_cast<double>(time) < kLeastShareOfTree * most) continue;
      node.places.push_back(place);
      if (!place) continue;
      nodes[*place].inner.push_back(index);
      ++node.unplaced_outer;
    }
  }
  return nodes;
}

Parent common_ancestor(Parent a, Parent b, const std::vector<Node>& nodes) {
  while (a && b && a != b) {
    Parent& deeper = nodes[*a].depth > nodes[*b].depth ? a : b;
    deeper = nodes[deeper.value_or(0)].parent;
  }
  return a == b ? a : std::nullopt;
}

void place(Node& node, const std::vector<Node>& nodes) {
  std::erase_if(node.places, [&](Parent place) { return place && !nodes[*place].is_placed; });
  Parent parent = node.places.empty() ? std::nullopt : node.places.front();
  for (const Parent place : node.places) parent = common_ancestor(parent, place, nodes);
  if (parent && nodes[*parent].depth == kDeepest) parent = nodes[*parent].parent;
  node.parent = parent;
  node.depth = parent ? nodes[*parent].depth + 1 : 0;
  node.is_placed = true;
}

}  // namespace

std::vector<std::optional<std::uint32_t>> find_parents(const NameTotals& totals,
                                                       std::span<const QualifiedName> names) {
  std::vector<Node> nodes = link_names(totals, names);
  // Outer names go first. Of names that lie in each other, the costliest counts as the outer.
  std::vector<std::uint32_t> starts(nodes.size());
  std::iota(starts.begin(), starts.end(), 0);
  sort_rows(starts, std::greater{}, [&](std::uint32_t index) {
    return std::pair(nodes[index].unplaced_outer == 0, nodes[index].time);
  });
  std::vector<Parent> parents(nodes.size());
  std::vector<std::uint32_t> ready;
  for (const std::uint32_t start : starts) {
    for (ready.push_back(start); !ready.empty();) {
      const std::uint32_t index = ready.back();
      ready.pop_back();
      if (nodes[index].is_placed) continue;
      place(nodes[index], nodes);
      parents[index] = nodes[index].parent;
      for (const std::uint32_t inner : nodes[index].inner) {
        if (--nodes[inner].unplaced_outer == 0) ready.push_back(inner);
      }
    }
  }
  return parents;
}

}  // namespace stepwatch

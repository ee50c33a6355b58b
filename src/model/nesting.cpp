#include "model/nesting.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace stepwatch {

Nesting nest(std::span<const Range> ranges) {
  Nesting nesting{std::vector<std::uint32_t>(ranges.size()),
                  std::vector(ranges.size(), Nesting::kNoParent)};
  std::iota(nesting.order.begin(), nesting.order.end(), 0);
  const auto position = [&](std::uint32_t i) {
    return std::tuple(ranges[i].label.thread, ranges[i].host.start, -ranges[i].host.end, i);
  };
  if (!std::ranges::is_sorted(nesting.order, {}, position)) {
    std::ranges::sort(nesting.order, {}, position);
  }

  std::uint32_t open = Nesting::kNoParent;
  for (const std::uint32_t i : nesting.order) {
    const auto holds = [&](const Range& outer) {
      return outer.label.thread == ranges[i].label.thread && outer.host.contains(ranges[i].host);
    };
    while (open != Nesting::kNoParent && !holds(ranges[open])) open = nesting.parent[open];
    nesting.parent[i] = open;
    open = i;
  }
  return nesting;
}

std::vector<Nanos> self_times(std::span<const Range> ranges, const Nesting& nesting) {
  std::vector<ChildTime> children(ranges.size());
  for (const std::uint32_t i : nesting.order) {
    if (nesting.parent[i] != Nesting::kNoParent) children[nesting.parent[i]].add(ranges[i].host);
  }
  std::vector<Nanos> self(ranges.size());
  for (std::size_t i = 0; i < ranges.size(); ++i)
    self[i] = children[i].self_time_of(ranges[i].host);
  return self;
}

}  // namespace stepwatch

#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "model/profile.h"

namespace stepwatch {

/// How ranges nest, thread by thread. Both vectors hold indices into the ranges given.
struct Nesting {
  static constexpr std::uint32_t kNoParent = std::numeric_limits<std::uint32_t>::max();

  /// By thread and then start, so that a parent comes before its children.
  std::vector<std::uint32_t> order;
  /// For each range, the innermost other one that contains it. Of two with equal bounds, the
  /// one given first is the parent.
  std::vector<std::uint32_t> parent;
};

Nesting nest(std::span<const Range> ranges);

/// The time that a range's children cover, which its self time lacks. They may overlap, but must be
/// added in the order of their ends.
struct ChildTime {
  Nanos covered = 0;
  Nanos until = -kMaxTime;

  void add(Interval child) {
    covered += std::max<Nanos>(0, child.end - std::max(child.start, until));
    until = std::max(until, child.end);
  }
  Nanos self_time_of(Interval range) const { return std::max<Nanos>(0, range.length() - covered); }
};

/// For each range, its host time less the time that its children cover.
std::vector<Nanos> self_times(std::span<const Range> ranges, const Nesting& nesting);

}  // namespace stepwatch

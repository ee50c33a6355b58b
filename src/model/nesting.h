#pragma once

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

/// For each range, its host time less the time that its children cover.
std::vector<Nanos> self_times(std::span<const Range> ranges, const Nesting& nesting);

}  // namespace stepwatch

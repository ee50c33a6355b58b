#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>

#include "model/profile.h"

namespace stepwatch {

/// Collectives can match only if they are of the same kind.
struct CollectiveKind {
  /// Empty if unknown.
  std::string group;
  std::string operation;
  std::optional<std::int64_t> group_size;
  bool is_point_to_point = false;
  /// The times are those of a call that returns before the collective is over.
  bool is_only_queued = false;

  friend auto operator<=>(const CollectiveKind&, const CollectiveKind&) = default;
};

struct Collective {
  Interval time;
  std::optional<StepId> step;
  std::optional<std::int64_t> sequence;
  std::uint32_t kind = 0;
  /// An index into the profile's tasks or, if it has no communication task, its host collectives.
  std::uint32_t origin = 0;
  StatedWait stated;

  /// Collectives with one key match by their order: a single one if they have a sequence number,
  /// else all of one kind in one step.
  auto series() const { return std::tuple(kind, sequence, sequence ? std::nullopt : step); }
};

using SeriesKey = decltype(Collective().series());

/// Calls `visit(key, members)` for each series. `sorted` is in the order of their keys.
template <class Visit>
void for_each_series(std::span<const Collective> sorted, Visit visit) {
  while (!sorted.empty()) {
    const SeriesKey key = sorted.front().series();
    const auto differs = [&](const Collective& other) { return other.series() != key; };
    const std::size_t length = std::ranges::find_if(sorted, differs) - sorted.begin();
    visit(key, sorted.first(length));
    sorted = sorted.subspan(length);
  }
}

}  // namespace stepwatch

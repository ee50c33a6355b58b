#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "analysis/summary/report.h"

namespace stepwatch {

/// A profile without steps has one of these, without a number, for the whole of it.
struct StepFigures {
  std::optional<StepId> step;
  Nanos start = 0;
  Breakdown times;
  /// From the first start to the last end of the tasks launched.
  Nanos device_extent = 0;
  std::int64_t compute_tasks = 0;
  std::int64_t collectives = 0;

  // The rest is known once collectives have been matched across ranks.

  /// The wait, and the time in sends and receives. Empty if a collective found no match.
  std::optional<Nanos> blocked;
  std::int64_t matched_collectives = 0;
  std::int64_t last_arrivals = 0;

  /// A host that runs ahead of its device finishes a step before the step is over.
  Nanos length() const { return times.host > device_extent ? times.host : device_extent; }
};

/// One range in one step, with what the verdict needs beyond what is reported.
struct RangeCell {
  StepRangeRow row;
  /// The device's busy time without communication.
  Nanos device_work = 0;
  /// The part of the host time during which the rank was in a collective.
  Nanos communicating = 0;
  /// When its last occurrence ended, from the start of the step.
  Nanos finish = 0;

  auto key() const { return std::pair(row.step, row.range); }

  void add(const RangeCell& other) {
    row.count += other.row.count;
    row.times.zip(other.row.times, add_known);
    device_work = saturating_add(device_work, other.device_work);
    communicating = saturating_add(communicating, other.communicating);
    finish = std::max(finish, other.finish);
  }
};

/// Sorts `items`, and adds up those with the same key.
template <class Item, class Key, class Add>
void combine(std::vector<Item>& items, Key key, Add add) {
  if (!std::ranges::is_sorted(items, {}, key)) std::ranges::stable_sort(items, {}, key);
  std::size_t kept = 0;
  for (const Item& item : items) {
    if (kept > 0 && std::invoke(key, items[kept - 1]) == std::invoke(key, item)) {
      add(items[kept - 1], item);
    } else {
      items[kept++] = item;
    }
  }
  items.resize(kept);
}

/// Sorts each run of items of one step by range. `row_of` gives an item's StepRangeRow.
template <class Item, class RowOf>
void sort_within_steps(std::vector<Item>& items, RowOf row_of) {
  const auto row = [&](const Item& item) -> const StepRangeRow& {
    return std::invoke(row_of, item);
  };
  for (auto first = items.begin(); first != items.end();) {
    const auto last = std::find_if(
        first, items.end(), [&](const Item& item) { return row(item).step != row(*first).step; });
    std::ranges::sort(first, last, {}, [&](const Item& item) { return row(item).range; });
    first = last;
  }
}

/// Steps mostly come in order, and then the first sort leaves nothing for the second to do.
inline void put_in_order(std::vector<RangeCell>& cells) {
  sort_within_steps(cells, &RangeCell::row);
  combine(cells, &RangeCell::key, [](RangeCell& sum, const RangeCell& part) { sum.add(part); });
}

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

/// The figures of one rank by step.
struct RankSteps {
  std::vector<StepFigures> steps;
  std::vector<RangeCell> cells;
  std::vector<OpenRangeRow> open_ranges;
  std::vector<Collective> collectives;
  std::vector<Recovery> recoveries;
  std::vector<MemoryCurve> memory;
};

/// What the indices in timelines refer to.
struct NameTable {
  std::vector<QualifiedName> ranges;
  std::vector<CollectiveKind> collectives;
};

}  // namespace stepwatch

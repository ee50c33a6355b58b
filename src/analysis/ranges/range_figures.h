#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/ranges/names.h"
#include "base/ids.h"
#include "base/packed_rows.h"
#include "base/time.h"
#include "table/merge.h"

namespace stepwatch {

/// The ways to time a range, each as a sum or as a distribution.
template <class Time>
struct RangeTimes {
  Time host{};
  Time self{};
  Time framework{};
  Time device{};
  Time device_busy{};
  Time launch{};

  static constexpr auto columns() {
    using enum Unit;
    return std::tuple(
        column("host_ns", &RangeTimes::host, kDuration, merge::Sum(),
               "From its start to its end on the host."),
        column("self_ns", &RangeTimes::self, kDuration, merge::Sum(),
               "The host time that the ranges inside it leave uncovered."),
        column("framework_ns", &RangeTimes::framework, kDuration, merge::Sum(),
               "The same interval as the framework saw it, for a pair of Ascend marks."),
        column(
            "device_ns", &RangeTimes::device, kDuration, merge::Sum(),
            "Between its stream markers, or else from its first task's start to its last's end."),
        column("device_busy_ns", &RangeTimes::device_busy, kDuration, merge::Sum(),
               "The time in which a task that it launched ran."),
        column("launch_ns", &RangeTimes::launch, kDuration, merge::Sum(),
               "The time in the calls that launched tasks."));
  }
};

constexpr auto step_column(auto get) {
  return column("step", get, "The step in which it began; null outside every step.");
}

/// The totals of one range in one step of one rank.
struct StepRangeRow {
  std::optional<StepId> step;
  std::uint32_t range = 0;
  std::int64_t count = 0;
  RangeTimes<std::optional<Nanos>> times;

  static constexpr auto count_column() {
    return column("count", &StepRangeRow::count, Unit::kCount, merge::Sum(),
                  "How often it occurred. The times are sums over those.");
  }

  static constexpr auto columns() {
    return std::tuple(
        step_column(&StepRangeRow::step),
        column("range", &StepRangeRow::range, "An index into the ranges that go with the row."),
        count_column(), columns_of(&StepRangeRow::times));
  }
};

/// The same, with what the verdict needs beyond what is reported.
struct RangeCell {
  StepRangeRow row;
  Nanos device_work = 0;
  Nanos communicating = 0;
  Nanos stream_waiting = 0;
  Nanos finish = 0;

  static constexpr auto columns() {
    using enum Unit;
    return std::tuple(
        columns_of(&RangeCell::row),
        column("device_work_ns", &RangeCell::device_work, kDuration, merge::Sum(),
               "The device's busy time without communication."),
        column("communicating_ns", &RangeCell::communicating, kDuration, merge::Sum(),
               "The part of the host time in which the rank was in a collective."),
        column("stream_waiting_ns", &RangeCell::stream_waiting, kDuration, merge::Sum(),
               "The part of the time between its markers in which the stream waited."),
        column("finish_ns", &RangeCell::finish, kDuration, merge::Max(),
               "When its last occurrence ended, from the start of the step."));
  }

  [[gnu::always_inline]] auto key() const { return std::pair(row.step, row.range); }
};

using RangeCells = PackedRows<RangeCell>;

struct OpenRangeRow {
  std::optional<std::int64_t> thread;
  std::optional<StepId> step;
  QualifiedName name;

  static constexpr auto columns() {
    return std::tuple(column("thread", &OpenRangeRow::thread, "The id of its thread."),
                      step_column(&OpenRangeRow::step), columns_of(&OpenRangeRow::name));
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

/// Sorts each run of rows of one step by range.
void sort_within_steps(std::vector<StepRangeRow>& rows);

/// Sorts cells by their keys, and adds up those with the same.
void put_in_order(std::vector<RangeCell>& cells);

}  // namespace stepwatch

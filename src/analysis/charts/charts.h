#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "analysis/summary/report.h"
#include "output/html.h"

namespace stepwatch {

/// Of a job's ranks and steps, as many as a page has room for. Each spot is one real step of one
/// rank. Every bin of the map has at least the spot that differs most from its peers.
struct HeatMap {
  /// One of the figures that each spot has.
  struct Layer {
    /// A column of `steps` without its `_ns`; for a range, `host` or `device`.
    std::string_view measure;
    /// An index into the report's ranges.
    std::optional<std::uint32_t> range;
  };

  /// What one group of peers did in one step.
  struct Baseline {
    /// Empty in a profile without steps.
    std::optional<StepId> step;
    std::uint32_t column = 0;
    /// The spot of the peer with the median work.
    std::uint32_t median_spot = 0;
  };

  struct Spot {
    /// An index into the report's ranks.
    std::uint32_t rank = 0;
    std::uint32_t baseline = 0;
  };

  std::size_t ranks_per_row = 1;
  std::size_t steps_per_column = 1;
  /// The first and last step of each; none for a profile without steps.
  std::vector<Interval> columns;
  std::vector<Layer> layers;
  std::vector<Spot> spots;
  std::vector<Baseline> baselines;
  // For each spot and each baseline, the nanoseconds of each layer. NaN is unknown.
  std::vector<float> values;
  std::vector<float> medians;
};

/// The host time of one step, or of several in a row, over all ranks.
struct StepTimes {
  /// The one with the longest time.
  StepId step = 0;
  Nanos min = 0;
  Nanos median = 0;
  Nanos max = 0;
  Rank max_rank = 0;
};

/// Of the totals that the ranks with a range have for it.
struct Spread {
  std::int64_t ranks = 0;
  Nanos min = 0;
  Nanos q1 = 0;
  Nanos median = 0;
  Nanos q3 = 0;
  Nanos max = 0;
  Rank min_rank = 0;
  Rank max_rank = 0;
};

struct ListedRange {
  /// An index into the report's ranges.
  std::uint32_t range = 0;
  Spread host;
  /// Of the busy time or, without that, the time between stream markers.
  Spread device;
};

struct MemoryLine {
  Rank rank = 0;
  MemoryPool pool;
  bool is_heap = false;
  /// How many lines of this kind there are, drawn or not.
  std::int64_t among = 0;
  /// From the rank's first level.
  std::vector<Nanos> times;
  std::vector<Bytes> bytes;
};

/// What a page draws of a report. Its size is bounded, whatever that of the job.
struct Charts {
  std::int64_t step_count = 0;
  std::vector<StepTimes> step_times;
  std::vector<ListedRange> ranges;
  HeatMap heat_map;
  std::vector<MemoryLine> memory;
};

/// A range's busy time on the device if it ever has one, and else that between stream markers.
template <class Time>
const Time& on_device(const RangeTimes<Time>& times, const RangeRow& range) {
  return range.times.device_busy.count() > 0 ? times.device_busy : times.device;
}

}  // namespace stepwatch

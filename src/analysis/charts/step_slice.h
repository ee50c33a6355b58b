#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analysis/charts/charts.h"

namespace stepwatch {

/// The layers of a step's own figures, which come before those of ranges.
std::vector<HeatMap::Layer> step_layers();

/// Every layer of every rank in one step at a time, with the medians of each group of peers.
class StepSlice {
 public:
  StepSlice(const Report& report, std::span<const HeatMap::Layer> layers);

  /// No step stands for the whole of a profile that has none.
  void load(std::optional<StepId> step);

  // Ranks are indices into the report's.

  /// Those that have the step.
  std::span<const std::uint32_t> ranks() const { return present_; }
  std::size_t group_of(std::uint32_t rank) const { return group_of_[rank]; }
  std::span<const float> values(std::uint32_t rank) const { return row(values_, rank); }
  std::span<const float> medians_for(std::uint32_t rank) const {
    return row(medians_, group_of(rank));
  }
  /// The peer with the median work; of two, the one with less.
  std::uint32_t median_peer(std::uint32_t rank) const { return median_peers_[group_of(rank)]; }

 private:
  struct RangeLayers {
    std::optional<std::size_t> host;
    std::optional<std::size_t> device;
  };

  std::span<const float> row(const std::vector<float>& rows, std::size_t index) const {
    return std::span(rows).subspan(index * width_, width_);
  }
  bool load_rank(std::uint32_t index, std::optional<StepId> step);
  void find_medians(std::size_t group, std::vector<std::uint32_t>& peers);

  const Report* report_;
  std::size_t width_;
  /// By layer. A range that a step lacks took no time, but a module was only not timed.
  std::vector<float> when_absent_;
  std::vector<RangeLayers> layers_of_range_;
  std::vector<std::size_t> group_of_;
  // By rank.
  std::vector<StepRows<StepRow>::Cursor> steps_;
  std::vector<StepRows<StepRangeRow>::Cursor> ranges_;
  std::vector<std::uint32_t> present_;
  std::vector<float> values_;
  std::vector<float> medians_;
  std::vector<std::uint32_t> median_peers_;
  std::vector<float> scratch_;
};

}  // namespace stepwatch

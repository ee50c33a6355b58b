#include "analysis/charts/step_slice.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/interruption.h"

namespace stepwatch {
namespace {

constexpr float kNoValue = std::numeric_limits<float>::quiet_NaN();

float to_value(std::optional<Nanos> time) { return time ? static_cast<float>(*time) : kNoValue; }

/// Calls `visit(name, time)` for each, beginning with the two that show a slow rank.
void for_each_figure(std::optional<Nanos> work, const Breakdown& times, auto visit) {
  visit("work_ns", work);
  visit("wait_ns", times.wait);
  for_each_value(times, [&](std::string_view name, std::optional<Nanos> time) {
    if (name != "wait_ns") visit(name, time);
  });
}

}  // namespace

std::vector<HeatMap::Layer> step_layers() {
  std::vector<HeatMap::Layer> layers;
  for_each_figure({}, {}, [&](std::string_view name, std::optional<Nanos>) {
    layers.push_back({name.substr(0, name.rfind("_ns"))});
  });
  return layers;
}

StepSlice::StepSlice(const Report& report, std::span<const HeatMap::Layer> layers)
    : report_(&report),
      width_(layers.size()),
      when_absent_(width_),
      layers_of_range_(report.ranges.size()),
      group_of_(report.verdict.groups_of(report.ranks)),
      values_(report.ranks.size() * width_),
      medians_((report.verdict.peer_groups.size() + 1) * width_),
      median_peers_(report.verdict.peer_groups.size() + 1) {
  for (const RankReport& rank : report.ranks) {
    steps_.emplace_back(rank.steps);
    ranges_.emplace_back(rank.step_ranges);
  }
  for (std::size_t layer = 0; layer < width_; ++layer) {
    if (const auto range = layers[layer].range) {
      RangeLayers& own = layers_of_range_[*range];
      (layers[layer].measure == "host" ? own.host : own.device) = layer;
      if (report.ranges[*range].name.domain == kModuleDomain) when_absent_[layer] = kNoValue;
    }
  }
}

void StepSlice::load(std::optional<StepId> step) {
  check_interruption();
  present_.clear();
  std::vector<std::vector<std::uint32_t>> groups(median_peers_.size());
  for (std::uint32_t rank = 0; rank < report_->ranks.size(); ++rank) {
    if (!load_rank(rank, step)) continue;
    present_.push_back(rank);
    groups[group_of_[rank]].push_back(rank);
  }
  for (std::size_t group = 0; group < groups.size(); ++group) {
    if (!groups[group].empty()) find_medians(group, groups[group]);
  }
}

bool StepSlice::load_rank(std::uint32_t index, std::optional<StepId> step) {
  const RankReport& rank = report_->ranks[index];
  Breakdown times = rank.total;
  std::optional<Nanos> work =
      std::max<Nanos>(0, times.length - times.wait.value_or(times.communication.value_or(0)));
  if (!times.communication) work.reset();
  if (step) {
    const std::span<const StepRow> found = steps_[index].at(step);
    if (found.empty()) return false;
    times = found.front().times;
    work = found.front().work;
  }
  const std::span out = std::span(values_).subspan(index * width_, width_);
  std::ranges::copy(when_absent_, out.begin());
  for_each_figure(work, times, [next = out.begin()](std::string_view, auto time) mutable {
    *next++ = to_value(time);
  });
  for (const StepRangeRow& row : ranges_[index].at(step)) {
    const auto [host, device] = layers_of_range_[row.range];
    if (host) out[*host] = to_value(row.times.host);
    if (device) out[*device] = to_value(on_device(row.times, report_->ranges[row.range]));
  }
  return true;
}

void StepSlice::find_medians(std::size_t group, std::vector<std::uint32_t>& peers) {
  // The lower median, so that of two ranks the slow one stands out and not both by half.
  const auto middle_of = [](auto& items) { return items.begin() + (std::ssize(items) - 1) / 2; };
  for (std::size_t layer = 0; layer < width_; ++layer) {
    scratch_.clear();
    for (const std::uint32_t peer : peers) {
      if (const float value = values(peer)[layer]; !std::isnan(value)) scratch_.push_back(value);
    }
    float& median = medians_[group * width_ + layer] = kNoValue;
    if (scratch_.empty()) continue;
    std::ranges::nth_element(scratch_, middle_of(scratch_));
    median = *middle_of(scratch_);
  }
  std::ranges::nth_element(peers, middle_of(peers), {}, [&](std::uint32_t peer) {
    const float work = values(peer).front();
    return std::pair(std::isnan(work) ? std::fmax(medians_[group * width_], 0.0F) : work, peer);
  });
  median_peers_[group] = *middle_of(peers);
}

}  // namespace stepwatch

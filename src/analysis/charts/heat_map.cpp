#include "analysis/charts/heat_map.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "analysis/charts/step_slice.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

// A screen has no room for more.
constexpr std::size_t kMostRows = 128;
constexpr std::size_t kMostColumns = 400;
/// So many layers are kept even if that makes the bins larger.
constexpr std::size_t kLayersBeforeBinning = 128;
/// The rest of the room is for spots that stand out in a layer, but not most in their bin.
constexpr double kShareOfBins = 0.75;
/// In units of how much the bins of a layer differ from each other.
constexpr double kLeastProminence = 3;

std::size_t divide_up(std::size_t whole, std::size_t part) { return (whole + part - 1) / part; }

/// By index of the step, then of the rank.
using GridPlace = std::pair<std::uint32_t, std::uint32_t>;

struct Candidate {
  /// Negative while there is none.
  float score = -1;
  GridPlace place;

  void offer(float other, GridPlace at) {
    if (other > score) *this = {other, at};
  }
};

class Mapper {
 public:
  Mapper(const Report& report, std::span<const StepId> steps, std::size_t most_values)
      : report_(&report),
        steps_(steps),
        step_count_(std::max<std::size_t>(steps.size(), 1)),
        group_of_(report.verdict.groups_of(report.ranks)),
        most_values_(most_values) {}

  HeatMap run(std::span<const std::uint32_t> ranges) {
    choose_layers(ranges);
    choose_bins();
    StepSlice slice(*report_, map_.layers);
    find_candidates(slice);
    keep_worst_of_each_bin();
    keep_other_outliers();
    gather(slice);
    return std::move(map_);
  }

 private:
  std::size_t rows() const { return divide_up(report_->ranks.size(), map_.ranks_per_row); }
  std::size_t columns() const { return divide_up(step_count_, map_.steps_per_column); }
  std::size_t room() const { return most_values_ / map_.layers.size(); }

  /// A spot can bring its step's medians and median rank along.
  std::size_t cost_of_bins() const {
    const std::size_t bins = rows() * columns();
    const std::size_t groups = std::max<std::size_t>(report_->verdict.peer_groups.size(), 1);
    return bins + 2 * std::min(bins, groups * step_count_);
  }

  std::optional<StepId> step_at(std::uint32_t index) const {
    return steps_.empty() ? std::nullopt : std::optional(steps_[index]);
  }

  void choose_layers(std::span<const std::uint32_t> ranges) {
    const std::size_t most = std::max(kLayersBeforeBinning, most_values_ / 2 / cost_of_bins());
    map_.layers = step_layers();
    for (const std::uint32_t range : ranges) {
      if (map_.layers.size() >= most) break;
      const RangeRow& row = report_->ranges[range];
      map_.layers.push_back({"host", range});
      if (on_device(row.times, row).count() > 0) map_.layers.push_back({"device", range});
    }
  }

  /// Ranks go together in powers of two, as they do on hosts. They are the last to be binned,
  /// since the map is there to tell them apart.
  void choose_bins() {
    while (rows() > kMostRows) map_.ranks_per_row *= 2;
    map_.steps_per_column = divide_up(step_count_, kMostColumns);
    const auto most = static_cast<std::size_t>(kShareOfBins * static_cast<double>(room()));
    while (cost_of_bins() > most && rows() * columns() > 1) {
      if (rows() > 2 * columns() || columns() == 1) {
        map_.ranks_per_row *= 2;
      } else {
        map_.steps_per_column += divide_up(map_.steps_per_column, 8);
      }
    }
    for (std::size_t first = 0; first < steps_.size(); first += map_.steps_per_column) {
      const std::size_t end = std::min(first + map_.steps_per_column, steps_.size());
      map_.columns.push_back({steps_[first], steps_[end - 1]});
    }
  }

  void find_candidates(StepSlice& slice) {
    const std::size_t layers = map_.layers.size();
    furthest_.assign(layers, std::vector<Candidate>(rows() * columns()));
    longest_ = furthest_;
    for (std::uint32_t step = 0; step < step_count_; ++step) {
      slice.load(step_at(step));
      for (const std::uint32_t rank : slice.ranks()) {
        const std::size_t bin = step / map_.steps_per_column * rows() + rank / map_.ranks_per_row;
        const std::span values = slice.values(rank);
        const std::span medians = slice.medians_for(rank);
        for (std::size_t layer = 0; layer < layers; ++layer) {
          furthest_[layer][bin].offer(std::abs(values[layer] - medians[layer]), {step, rank});
          longest_[layer][bin].offer(values[layer], {step, rank});
        }
      }
    }
  }

  void keep(GridPlace place) {
    kept_.insert(place);
    baselines_.emplace(place.first, group_of_[place.second]);
  }

  /// Where no rank differs from its peers, as when it has none, the worst is the longest.
  void keep_worst_of_each_bin() {
    for (std::size_t bin = 0; bin < rows() * columns(); ++bin) {
      Candidate worst;
      for (const auto& layer : furthest_) worst.offer(layer[bin].score, layer[bin].place);
      if (worst.score == 0) {
        for (const auto& layer : longest_) worst.offer(layer[bin].score, layer[bin].place);
      }
      if (worst.score >= 0) keep(worst.place);
    }
  }

  static std::vector<double> scores_of(const std::vector<Candidate>& layer) {
    std::vector<double> scores;
    for (const Candidate& one : layer) {
      if (one.score >= 0) scores.push_back(one.score);
    }
    return scores;
  }

  /// Each layer is measured by its own noise, so that long ranges do not crowd out short ones.
  void keep_other_outliers() {
    std::vector<std::pair<double, GridPlace>> outliers;
    for (const auto* layers : {&furthest_, &longest_}) {
      for (const std::vector<Candidate>& layer : *layers) {
        std::vector<double> scores = scores_of(layer);
        if (scores.empty()) continue;
        const double usual = median(scores);
        for (double& score : scores) score = std::abs(score - usual);
        const double noise = std::max({1.5 * median(scores), 0.01 * usual, 1000.0});
        for (const auto& [score, place] : layer) {
          const double prominence = (score - usual) / noise;
          if (prominence > kLeastProminence) outliers.emplace_back(prominence, place);
        }
      }
    }
    std::ranges::sort(outliers, std::greater{});
    for (const auto& [prominence, place] : outliers) {
      if (kept_.size() + 2 * baselines_.size() >= room()) break;
      keep(place);
    }
  }

  void gather(StepSlice& slice) {
    for (auto next = kept_.begin(); next != kept_.end();) {
      const std::uint32_t step = next->first;
      slice.load(step_at(step));
      std::map<std::size_t, std::uint32_t> baseline_of_group;
      for (; next != kept_.end() && next->first == step; ++next) {
        const std::uint32_t rank = next->second;
        const std::uint32_t peer = slice.median_peer(rank);
        const auto [entry, is_new] =
            baseline_of_group.try_emplace(slice.group_of(rank), map_.baselines.size());
        if (is_new) {
          map_.baselines.push_back({step_at(step),
                                    static_cast<std::uint32_t>(step / map_.steps_per_column),
                                    static_cast<std::uint32_t>(map_.spots.size())});
          std::ranges::copy(slice.medians_for(rank), std::back_inserter(map_.medians));
          add_spot(slice, peer, entry->second);
        }
        if (rank != peer) add_spot(slice, rank, entry->second);
      }
    }
  }

  void add_spot(const StepSlice& slice, std::uint32_t rank, std::uint32_t baseline) {
    map_.spots.push_back({rank, baseline});
    std::ranges::copy(slice.values(rank), std::back_inserter(map_.values));
  }

  const Report* report_;
  std::span<const StepId> steps_;
  std::size_t step_count_;
  std::vector<std::size_t> group_of_;
  std::size_t most_values_;
  HeatMap map_;
  /// By layer and bin: the spot furthest from the median of its peers, and the longest.
  std::vector<std::vector<Candidate>> furthest_;
  std::vector<std::vector<Candidate>> longest_;
  std::set<GridPlace> kept_;
  /// By step and group.
  std::set<std::pair<std::uint32_t, std::size_t>> baselines_;
};

}  // namespace

HeatMap make_heat_map(const Report& report, std::span<const StepId> steps,
                      std::span<const std::uint32_t> ranges, std::size_t most_values) {
  return Mapper(report, steps, most_values).run(ranges);
}

}  // namespace stepwatch

#include "analysis/graph/replay.h"

#include <algorithm>
#include <limits>

#include "base/interruption.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

void propagate(const StepGraph& graph, std::span<const double> factors, std::span<double> times) {
  for (const auto& [from, to, label, weight] : graph.edges())
    times[to] = std::max(times[to], times[from] + static_cast<double>(weight) * factors[label]);
}

/// When each lane really began a round, and how.
struct Starts {
  /// From the earliest.
  std::vector<double> times;
  /// Whether it has gone straight on from the round before.
  std::vector<bool> goes_on;
  bool any_goes_on = false;
};

Starts find_starts(const Timeline& timeline, std::size_t round, bool follows) {
  Starts starts{std::vector(timeline.lanes(), 0.0), std::vector<bool>(timeline.lanes())};
  std::vector<Nanos> aligned(timeline.lanes(), kMaxTime);
  for (std::size_t lane = 0; lane < timeline.lanes(); ++lane) {
    const auto window = timeline.window(lane, round);
    if (!window) continue;
    aligned[lane] = timeline.aligned_start(lane, round);
    const auto before = follows ? timeline.window(lane, round - 1) : std::nullopt;
    starts.goes_on[lane] = before && (before->end == window->start || timeline.is_of_sums());
    starts.any_goes_on |= starts.goes_on[lane];
  }
  const Nanos earliest = std::ranges::min(aligned);
  for (std::size_t lane = 0; lane < timeline.lanes(); ++lane)
    starts.times[lane] = static_cast<double>(aligned[lane] - earliest);
  return starts;
}

/// One what-if, from round to round.
class Run {
 public:
  explicit Run(std::size_t lanes) : ends_(lanes), launches_(lanes) {}

  /// Returns the round's length.
  double go_through(const StepGraph& graph, const Starts& starts, std::span<const double> factors,
                    std::vector<double>& times) {
    times.assign(graph.node_count(), kNever);
    const std::span<const StepGraph::Lane> lanes = graph.lanes();
    const double shift = find_shift(starts);
    double start = kNever;
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      if (!lanes[i].is_present) continue;
      times[lanes[i].start] = starts.goes_on[i] ? ends_[i] : starts.times[i] + shift;
      if (starts.goes_on[i]) times[lanes[i].host_start] = launches_[i];
      start = std::max(start, times[lanes[i].start]);
    }
    propagate(graph, factors, times);
    double end = start;
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      if (!lanes[i].is_present) continue;
      end = std::max(end, ends_[i] = times[lanes[i].end]);
      launches_[i] = times[lanes[i].host_end];
    }
    return end - start;
  }

 private:
  /// A lane that begins anew keeps its real distance from one that goes on.
  double find_shift(const Starts& starts) const {
    const std::size_t lane = std::ranges::find(starts.goes_on, true) - starts.goes_on.begin();
    return starts.any_goes_on ? ends_[lane] - starts.times[lane] : 0;
  }

  std::vector<double> ends_;
  std::vector<double> launches_;
};

double real_length(const Timeline& timeline, std::size_t round, const Starts& starts) {
  double start = kNever;
  double end = kNever;
  for (std::size_t lane = 0; lane < timeline.lanes(); ++lane) {
    const auto window = timeline.window(lane, round);
    if (!window) continue;
    start = std::max(start, starts.times[lane]);
    end = std::max(end, starts.times[lane] + static_cast<double>(window->length()));
  }
  return end - start;
}

}  // namespace

Replayed replay(const Timeline& timeline, std::span<const std::size_t> rounds,
                std::span<const WhatIf> what_ifs) {
  const std::vector<double> unknown(timeline.rounds(), kUnknown);
  Replayed replayed{unknown, std::vector(what_ifs.size(), unknown)};
  std::vector<Run> runs(what_ifs.size(), Run(timeline.lanes()));
  StepGraph graph;
  std::optional<std::size_t> last;
  for (const std::size_t round : rounds) {
    check_interruption();
    if (!graph.load(timeline, round) || graph.node_count() == 0) continue;
    const Starts starts = find_starts(timeline, round, last && *last + 1 == round);
    last = round;
    replayed.real[round] = real_length(timeline, round, starts);
    std::vector<double> factors;
    std::vector<double> times;
    for (std::size_t i = 0; i < what_ifs.size(); ++i) {
      factors.assign(graph.label_count(), 1);
      for (const Mend* mend : what_ifs[i]) (*mend)(graph, factors);
      for (std::size_t meeting = 0; meeting < graph.meetings().size(); ++meeting)
        factors[graph.transfer_label(meeting)] *= factors[graph.size_label(meeting)];
      replayed.lengths[i][round] = runs[i].go_through(graph, starts, factors, times);
    }
  }
  return replayed;
}

std::vector<double> replay_alone(const Timeline& timeline, const StepGraph& graph) {
  std::vector<double> times;
  Run(timeline.lanes())
      .go_through(graph, find_starts(timeline, graph.round(), false),
                  std::vector(graph.label_count(), 1.0), times);
  return times;
}

}  // namespace stepwatch

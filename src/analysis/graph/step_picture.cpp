#include "analysis/graph/step_picture.h"

#include <algorithm>
#include <map>

#include "analysis/graph/replay.h"
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

constexpr std::size_t kMostLanes = 32;
/// Finer than this part of the step, nothing can be seen.
constexpr Nanos kResolution = 1500;

/// Joins those that cannot be told apart. What is too short to see still counts towards the next.
void coarsen(std::vector<Interval>& spans, Nanos least) {
  std::ranges::sort(spans);
  std::vector<Interval> kept;
  for (const Interval span : spans) {
    if (kept.empty() || span.start > std::max(kept.back().end, kept.back().start + least)) {
      kept.push_back(span);
    } else {
      kept.back().end += std::max<Nanos>(0, span.end - std::max(span.start, kept.back().end));
    }
  }
  spans = std::move(kept);
}

/// The edges that set the time of the last node, from the last one back.
std::vector<StepGraph::Edge> trace_back(const StepGraph& graph, std::span<const double> times,
                                        StepGraph::Node last) {
  constexpr std::uint32_t kNone = UINT32_MAX;
  std::vector<std::uint32_t> decisive(graph.node_count(), kNone);
  for (std::uint32_t i = 0; i < graph.edges().size(); ++i) {
    const auto [from, to, label, weight] = graph.edges()[i];
    if (decisive[to] == kNone && times[from] + static_cast<double>(weight) >= times[to])
      decisive[to] = i;
  }
  std::vector<StepGraph::Edge> path;
  for (std::uint32_t i = decisive[last]; i != kNone; i = decisive[path.back().from])
    path.push_back(graph.edges()[i]);
  return path;
}

std::vector<std::size_t> choose_lanes(const Timeline& timeline, const StepGraph& graph,
                                      std::span<const StepPicture::Stretch> path,
                                      std::span<const Rank> wanted) {
  std::map<Rank, double> claims;
  for (const auto& [rank, time] : path) claims[rank] += static_cast<double>(time.length());
  for (const Rank rank : wanted.first(std::min(wanted.size(), kMostLanes / 4)))
    claims[rank] = static_cast<double>(kMaxTime);
  const std::size_t stride = timeline.lanes() / kMostLanes + 1;
  std::vector<std::size_t> lanes;
  for (std::size_t lane = 0; lane < timeline.lanes(); ++lane) {
    if (graph.lanes()[lane].is_present) lanes.push_back(lane);
  }
  sort_rows(lanes, std::greater{}, [&](std::size_t lane) {
    return std::pair(claims[timeline.rank(lane).rank], lane % stride == 0);
  });
  lanes.resize(std::min(lanes.size(), kMostLanes));
  std::ranges::sort(lanes);
  return lanes;
}

}  // namespace

std::optional<StepPicture> picture_of(const Timeline& timeline, std::size_t round,
                                      std::span<const Rank> wanted) {
  StepGraph graph;
  if (!graph.load(timeline, round) || graph.node_count() == 0) return std::nullopt;
  const std::vector<double> times = replay_alone(timeline, graph);
  const auto span_of = [&](const StepGraph::Edge& edge) {
    return Interval{to_nanos(std::max(0.0, times[edge.from])),
                    to_nanos(std::max(0.0, times[edge.from] + static_cast<double>(edge.weight)))};
  };
  const StepGraph::Node last =
      std::ranges::max(graph.lanes(), {}, [&](const StepGraph::Lane& lane) {
        return lane.is_present ? times[lane.end] : -1;
      }).end;
  StepPicture picture{timeline.steps()[round], to_nanos(times[last])};
  const Nanos least = picture.length / kResolution;

  std::vector<StepPicture::Stretch>& path = picture.critical_path;
  for (const StepGraph::Edge& edge : trace_back(graph, times, last)) {
    if (edge.weight <= 0) continue;
    const Rank rank = timeline.rank(graph.lane_of(edge.to)).rank;
    if (!path.empty() && (path.back().rank == rank || path.back().time.length() < least)) {
      path.back() = {rank, hull(path.back().time, span_of(edge))};
    } else {
      path.push_back({rank, span_of(edge)});
    }
  }
  std::ranges::reverse(path);

  std::map<std::size_t, std::size_t> places;
  for (const std::size_t lane : choose_lanes(timeline, graph, path, wanted)) {
    places[lane] = picture.lanes.size();
    const StepGraph::Lane& nodes = graph.lanes()[lane];
    picture.lanes.push_back(
        {timeline.rank(lane).rank, {to_nanos(times[nodes.start]), to_nanos(times[nodes.end])}});
  }
  for (const StepGraph::Edge& edge : graph.edges()) {
    const auto place = places.find(graph.lane_of(edge.to));
    if (place == places.end() || edge.weight <= 0) continue;
    StepPicture::Lane& lane = picture.lanes[place->second];
    if (graph.is_work(edge.label)) lane.work.push_back(span_of(edge));
    if (graph.is_transfer(edge.label)) lane.transfers.push_back(span_of(edge));
  }
  for (StepPicture::Lane& lane : picture.lanes) {
    coarsen(lane.work, least);
    coarsen(lane.transfers, least);
  }
  return picture;
}

}  // namespace stepwatch

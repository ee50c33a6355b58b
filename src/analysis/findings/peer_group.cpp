#include "analysis/findings/peer_group.h"

#include <algorithm>
#include <map>

#include "base/interruption.h"
#include "model/collective_names.h"

namespace stepwatch {
namespace {

/// Less communication than this, as a share of the step, is only calls that queue it.
constexpr double kVisibleCommunication = 0.01;

Nanos measured(const RangeCell& cell, Measure measure) {
  const auto& times = cell.row.times;
  switch (measure) {
    case Measure::kDeviceWork: return cell.device_work;
    case Measure::kHost: return times.host.value_or(0);
    case Measure::kHostWithoutCommunication: return times.host.value_or(0) - cell.communicating;
    case Measure::kDeviceWithoutCommunication:
      return std::max<Nanos>(
          0, times.device.value_or(0) - (times.device_busy.value_or(0) - cell.device_work));
  }
  return 0;
}

}  // namespace

PeerGroup::PeerGroup(const Job& job, Peers peers, std::span<const StepId> steps)
    : job_(&job), peers_(std::move(peers)), steps_(steps) {
  std::vector<RankStep> all;
  double communication = 0;
  double length = 0;
  std::vector<double> longest(steps_.size());
  for (std::size_t peer = 0; peer < size(); ++peer) {
    for (const RankStep spot : spots_of(peer)) {
      all.push_back(spot);
      length += static_cast<double>(figures(spot)->length());
      longest[spot.step] =
          std::max(longest[spot.step], static_cast<double>(figures(spot)->length()));
      communication += static_cast<double>(figures(spot)->times.communication.value_or(0));
    }
  }
  sees_waiting_ = communication > kVisibleCommunication * length;
  if (!sees_waiting_) {
    for (std::uint32_t range = 0; range < job.name_table.ranges.size(); ++range) {
      if (sounds_like_waiting(name_of(range).name)) waiting_ranges_.push_back(range);
    }
    double in_ranges = 0;
    for (const RankStep spot : all) in_ranges += time_in_waiting_ranges(spot);
    sees_waiting_ = in_ranges > kVisibleCommunication * length;
    if (!sees_waiting_) waiting_ranges_.clear();
  }
  blindness_ = find_blindness(all);
  std::erase(longest, 0.0);
  for (const double one : longest) step_length_ += one / static_cast<double>(longest.size());
  work_ = measure_work();
}

std::optional<Blindness> PeerGroup::find_blindness(std::span<const RankStep> spots) const {
  double length = 0;
  double between_steps = 0;
  for (const RankStep spot : spots) {
    if (figures(spot)->is_host_only() && waiting_ranges_.empty()) return Blindness::kHostOnly;
    length += static_cast<double>(figures(spot)->length());
    between_steps += static_cast<double>(figures(spot)->communication_in_gap);
  }
  if (between_steps > kVisibleCommunication * length) return Blindness::kPartialSteps;
  const auto is_unrelated = [](const JobRank* peer) {
    return peer->origin.is_rank_made_up && !peer->origin.part && peer->transfer_by_group.empty();
  };
  if (!sees_waiting_ && std::ranges::all_of(peers_, is_unrelated)) return Blindness::kUnrelated;
  return std::nullopt;
}

std::vector<RankStep> PeerGroup::spots_of(std::size_t peer) const {
  std::vector<RankStep> spots;
  for (std::size_t step = 0; step < steps_.size(); ++step) {
    if (figures({peer, step}) != nullptr) spots.push_back({peer, step});
  }
  return spots;
}

double PeerGroup::time_in_waiting_ranges(RankStep spot) const {
  double total = 0;
  for (const std::uint32_t range : waiting_ranges_) {
    const RangeCell* found = cell(spot, range);
    if (found != nullptr) total += static_cast<double>(found->row.times.self.value_or(0));
  }
  return total;
}

template <class Time>
PeerTimes PeerGroup::tabulate(Time time) const {
  PeerTimes times(size(), std::vector(steps_.size(), kUnknown));
  for (std::size_t peer = 0; peer < size(); ++peer) {
    check_interruption();
    for (const RankStep spot : spots_of(peer)) {
      if (!figures(spot)->is_incomplete) times[peer][spot.step] = time(spot);
    }
  }
  return times;
}

PeerTimes PeerGroup::measure_work() const {
  std::vector<bool> knows_wait(steps_.size(), true);
  std::vector<std::vector<std::int64_t>> counts(steps_.size());
  for (std::size_t peer = 0; peer < size(); ++peer) {
    for (const RankStep spot : spots_of(peer)) {
      if (!figures(spot)->blocked) knows_wait[spot.step] = false;
      counts[spot.step].push_back(figures(spot)->collectives);
    }
  }
  for (auto& of_step : counts) std::ranges::sort(of_step);

  return tabulate([&](RankStep spot) {
    const StepFigures& step = *figures(spot);
    // In a collective that the profiler lost, the wait would pass for work.
    const std::vector<std::int64_t>& all = counts[spot.step];
    const std::int64_t expected =
        step.collectives == 0 ? all[all.size() / 2] : all[(all.size() - 1) / 2];
    if (step.collectives < expected || (blindness_ == Blindness::kHostOnly && step.is_host_only()))
      return kUnknown;
    // Where a wait is unknown, all of communication stands in for it, on every peer. They differ
    // by the transfer, which peers have in common.
    const Nanos waited =
        knows_wait[spot.step] ? step.blocked.value_or(0) : step.communication_on_any;
    return static_cast<double>(step.length() - waited) + static_cast<double>(step.gap) -
           time_in_waiting_ranges(spot);
  });
}

PeerTimes PeerGroup::times_in(std::uint32_t range, Measure measure) const {
  return tabulate([&](RankStep spot) {
    const RangeCell* found = cell(spot, range);
    if (found == nullptr) return 0.0;
    const auto time = static_cast<double>(measured(*found, measure));
    if (measure != Measure::kHostWithoutCommunication) return time;
    // Without the intervals of the user's waiting ranges, take them to lie in any range long
    // enough.
    const double waiting = time_in_waiting_ranges(spot);
    const double children = time - static_cast<double>(found->row.times.self.value_or(0));
    return children >= waiting ? time - waiting : time;
  });
}

std::vector<std::uint32_t> PeerGroup::ranges_over(double least,
                                                  std::span<const RankStep> spots) const {
  std::map<std::uint32_t, double> totals;
  for (const RankStep spot : spots) {
    const auto step_of = [](const RangeCell& cell) { return cell.row.step; };
    const std::optional step(steps_[spot.step]);
    for (const RangeCell& cell :
         std::ranges::equal_range(peers_[spot.peer]->by_step.cells, step, {}, step_of)) {
      const auto& times = cell.row.times;
      totals[cell.row.range] +=
          static_cast<double>(std::max({times.host, times.device, times.device_busy}).value_or(0));
    }
  }
  std::vector<std::uint32_t> ranges;
  for (const auto& [range, total] : totals) {
    const bool is_waiting = is_collective_range(name_of(range).name) ||
                            name_of(range).name == kCommunicationRange ||
                            std::ranges::binary_search(waiting_ranges_, range);
    if (total >= least * static_cast<double>(spots.size()) && !is_waiting) ranges.push_back(range);
  }
  return ranges;
}

}  // namespace stepwatch

#include "analysis/findings/peer_group.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/interruption.h"
#include "model/collective_names.h"

namespace stepwatch {
namespace {

Peers ranks_of(std::span<const PeerGroup::Peer> peers) {
  Peers ranks;
  for (const PeerGroup::Peer& peer : peers) ranks.push_back(peer.rank);
  return ranks;
}

Nanos measured(const RangeCell& cell, Measure measure) {
  const auto& times = cell.row.times;
  switch (measure) {
    case Measure::kDeviceWork: return cell.device_work;
    case Measure::kHost: return times.host.value_or(0);
    case Measure::kHostWithoutCommunication: return times.host.value_or(0) - cell.communicating;
    case Measure::kDeviceWithoutCommunication:
      return std::max<Nanos>(0, times.device.value_or(0) -
                                    (times.device_busy.value_or(0) - cell.device_work) -
                                    cell.stream_waiting);
  }
  return 0;
}

}  // namespace

PeerGroup::PeerGroup(const Job& job, std::vector<Peer> peers, PeerTimes work, double step_length)
    : job_(&job),
      peers_(std::move(peers)),
      work_(std::move(work)),
      step_length_(step_length),
      waiting_(job, ranks_of(peers_)) {}

std::vector<RankStep> PeerGroup::spots_of(std::size_t peer) const {
  std::vector<RankStep> spots;
  for (std::size_t step = 0; step < work_[peer].size(); ++step) {
    if (!std::isnan(work_[peer][step])) spots.push_back({peer, step});
  }
  return spots;
}

template <class Time>
PeerTimes PeerGroup::tabulate(Time time) const {
  PeerTimes times = work_;
  for (std::size_t peer = 0; peer < size(); ++peer) {
    check_interruption();
    for (const RankStep spot : spots_of(peer))
      times[peer][spot.step] = time(spot) * part_of_whole();
  }
  return times;
}

PeerTimes PeerGroup::times_in(std::uint32_t range, Measure measure) const {
  // Modules may have been timed on some of the ranks only.
  std::vector<bool> is_timed(work_.front().size());
  for (std::size_t peer = 0; peer < size() && is_module(range); ++peer) {
    for (const RankStep spot : spots_of(peer)) {
      if (has_modules(spot)) is_timed[spot.step] = true;
    }
  }
  return tabulate([&](RankStep spot) {
    const auto found = cell(spot, range);
    if (!found) return is_timed[spot.step] && !has_modules(spot) ? kUnknown : 0.0;
    const auto time = static_cast<double>(measured(*found, measure));
    if (measure != Measure::kHostWithoutCommunication) return time;
    // Without the intervals of the user's waiting ranges, take them to lie in any range long
    // enough.
    const auto waiting = static_cast<double>(waiting_.in_ranges(peer(spot.peer), step_at(spot)));
    const double children = time - static_cast<double>(found->row.times.self.value_or(0));
    return children >= waiting ? time - waiting : time;
  });
}

PeerTimes PeerGroup::compute_times() const {
  return tabulate(
      [&](RankStep spot) { return static_cast<double>(figures(spot)->times.compute.value_or(0)); });
}

RangeCells::Span PeerGroup::cells_at(RankStep spot) const {
  return peer(spot.peer).cells_in(step_at(spot));
}

bool PeerGroup::has_modules(RankStep spot) const {
  // A rank that is its own peer was timed in other steps than these.
  return peers_.front().rank != peers_.back().rank &&
         std::ranges::any_of(cells_at(spot),
                             [&](const RangeCell& cell) { return is_module(cell.row.range); });
}

bool PeerGroup::waits_on_stream(RankStep spot) const {
  return std::ranges::any_of(job_->name_table.collectives, &CollectiveKind::is_tracked) &&
         std::ranges::any_of(cells_at(spot), [&](const RangeCell& cell) {
           return cell.row.times.device && name_of(cell.row.range).name == kCommunicationRange;
         });
}

std::vector<std::uint32_t> PeerGroup::ranges_over(double least, std::span<const RankStep> spots,
                                                  bool with_modules) const {
  std::map<std::uint32_t, double> totals;
  for (const RankStep spot : spots) {
    for (const RangeCell& cell : cells_at(spot)) {
      const auto& times = cell.row.times;
      totals[cell.row.range] +=
          part_of_whole() *
          static_cast<double>(std::max({times.host, times.device, times.device_busy}).value_or(0));
    }
  }
  // Captures without steps may cover more of the job on one rank than on another.
  const auto is_comparable = [&](std::uint32_t range) {
    const auto count = [&](const Peer& peer) {
      const auto whole = peer.rank->find_cell(std::nullopt, range);
      return whole ? whole->row.count : 0;
    };
    return has_steps() ||
           std::ranges::count(peers_, count(peers_.front()), count) == std::ssize(peers_);
  };
  std::vector<std::uint32_t> ranges;
  for (const auto& [range, total] : totals) {
    const bool is_waiting = is_collective_range(name_of(range).name) ||
                            name_of(range).name == kCommunicationRange ||
                            std::ranges::binary_search(waiting_.ranges(), range);
    if (total >= least * static_cast<double>(spots.size()) && !is_waiting && is_comparable(range) &&
        (with_modules || !is_module(range)))
      ranges.push_back(range);
  }
  return ranges;
}

}  // namespace stepwatch

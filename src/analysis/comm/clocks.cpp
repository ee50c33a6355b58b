#include "analysis/comm/clocks.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "base/interruption.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

/// Puts a clock against `parent` in the terms of that one's reference.
Clock chain_clocks(Clock clock, const Clock& parent) {
  clock.reference = parent.reference;
  clock.scatter = std::max(clock.scatter, parent.scatter);
  for (auto& [time, ahead] : clock.readings)
    ahead = clamp_time(ahead + parent.ahead_at(clamp_time(time - ahead)));
  return clock;
}

}  // namespace

std::vector<Clock> align_clocks(PairClocks& pairs, std::size_t ranks) {
  std::vector<Clock> clocks(ranks);
  std::vector<bool> is_aligned(ranks);
  // Of a rank that is aligned and one that may not be.
  std::deque<std::pair<std::uint32_t, std::uint32_t>> by_symmetric;
  std::deque<std::pair<std::uint32_t, std::uint32_t>> by_others;
  const auto reach = [&](std::uint32_t rank, Clock clock) {
    check_interruption();
    is_aligned[rank] = true;
    clocks[rank] = std::move(clock);
    for (const auto& [next, share_symmetric] : pairs.partners_of(rank))
      (share_symmetric ? by_symmetric : by_others).emplace_back(rank, next);
  };
  for (std::uint32_t root = 0; root < ranks; ++root) {
    if (!is_aligned[root]) reach(root, {root});
    while (!by_symmetric.empty() || !by_others.empty()) {
      const bool is_by_symmetric = !by_symmetric.empty();
      auto& queue = is_by_symmetric ? by_symmetric : by_others;
      const auto [parent, rank] = queue.front();
      queue.pop_front();
      if (!is_aligned[rank])
        reach(rank, chain_clocks(pairs.between(rank, parent, is_by_symmetric), clocks[parent]));
    }
  }
  return clocks;
}

std::vector<ClockOffset> offsets_by_host(const Communication& communication,
                                         const Matching& matching) {
  std::vector<ClockOffset> offsets;
  std::vector<std::vector<Nanos>> leads;
  std::map<std::string_view, std::size_t> places;
  for (std::size_t i = 0; i < communication.ranks.size(); ++i) {
    const auto& [rank, host, collectives] = communication.ranks[i];
    const std::size_t place =
        host.empty() ? offsets.size() : places.try_emplace(host, offsets.size()).first->second;
    if (place == offsets.size()) {
      offsets.push_back({std::string(host)});
      leads.emplace_back();
    }
    ClockOffset& offset = offsets[place];
    offset.ranks.push_back(rank);
    const Clock& clock = matching.clocks[i];
    if (clock.reference != 0 || place == 0) continue;
    for (const Clock::Reading& reading : clock.readings) leads[place].push_back(reading.ahead);
    offset.collectives = std::max(offset.collectives, clock.matches);
    offset.scatter = std::max(offset.scatter, clock.scatter);
  }
  for (std::size_t place = 0; place < offsets.size(); ++place) {
    if (place > 0 && leads[place].empty()) continue;
    const Nanos ahead = place > 0 ? exact_median(leads[place]) : 0;
    // Otherwise the clocks may well agree, and moving one would only put it wrong.
    offsets[place].ahead = std::abs(ahead) / 3 >= offsets[place].scatter ? ahead : 0;
  }
  return offsets;
}

}  // namespace stepwatch

#include "analysis/comm/clocks.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/interruption.h"
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

/// A series, how many collectives the rank has in it, and the place of one among them. Ranks whose
/// counts disagree therefore share none.
using Key = std::tuple<SeriesKey, std::size_t, std::size_t>;
using Ends = std::map<Key, Nanos>;

struct Clock {
  ClockOffset offset;
  /// The earliest among the host's ranks, since one that ends later was only slow to notice.
  Ends ends;
};

Nanos exact_median(std::vector<Nanos>& times) {
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, middle);
  return *middle;
}

Nanos clamp_time(Nanos time) { return std::clamp(time, -kMaxTime, kMaxTime); }

void add_ends(CollectiveTimes capture, std::map<CollectiveKind, std::uint32_t>& kinds, Ends& ends) {
  std::erase_if(capture.collectives, [&](const Collective& one) {
    const CollectiveKind& kind = capture.kinds[one.kind];
    return kind.is_point_to_point || kind.is_only_queued;
  });
  for (Collective& one : capture.collectives) {
    one.kind = kinds.try_emplace(capture.kinds[one.kind], kinds.size()).first->second;
  }
  std::ranges::stable_sort(capture.collectives, {}, &Collective::series);
  for_each_series(capture.collectives, [&](const SeriesKey& key, std::span<const Collective> all) {
    for (std::size_t i = 0; i < all.size(); ++i) {
      const Nanos end = clamp_time(all[i].time.end + capture.origin.time_base);
      Nanos& earliest = ends.try_emplace({key, all.size(), i}, end).first->second;
      earliest = std::min(earliest, end);
    }
  });
}

std::vector<Clock> sort_by_clock(std::vector<CollectiveTimes> captures) {
  sort_rows(captures, {}, &CollectiveTimes::rank);
  std::vector<Clock> clocks;
  std::map<std::string, std::size_t> by_host;
  std::map<Rank, std::size_t> by_rank;
  std::map<CollectiveKind, std::uint32_t> kinds;
  for (CollectiveTimes& capture : captures) {
    check_interruption();
    const std::string& host = capture.origin.host;
    const auto [entry, is_new_rank] = by_rank.try_emplace(capture.rank, clocks.size());
    if (is_new_rank) {
      if (!host.empty()) entry->second = by_host.try_emplace(host, clocks.size()).first->second;
      if (entry->second == clocks.size()) clocks.push_back({{host}});
      clocks[entry->second].offset.ranks.push_back(capture.rank);
    }
    add_ends(std::move(capture), kinds, clocks[entry->second].ends);
  }
  return clocks;
}

/// Returns whether the clock shares a collective with those that are aligned.
bool align(Clock& clock, const Ends& reference) {
  std::vector<Nanos> leads;
  for (const auto& [key, end] : clock.ends) {
    const auto shared = reference.find(key);
    if (shared != reference.end()) leads.push_back(clamp_time(end - shared->second));
  }
  if (leads.empty()) return false;
  const Nanos ahead = exact_median(leads);
  for (Nanos& lead : leads) lead = std::abs(lead - ahead);
  clock.offset.collectives = std::ssize(leads);
  clock.offset.scatter = exact_median(leads);
  // Otherwise the clocks may well agree, and moving one would only put it wrong.
  const bool is_beyond_noise = std::abs(ahead) / 3 >= clock.offset.scatter;
  clock.offset.ahead = is_beyond_noise ? ahead : 0;
  return true;
}

}  // namespace

std::vector<ClockOffset> align_clocks(std::vector<CollectiveTimes> captures) {
  std::vector<Clock> clocks = sort_by_clock(std::move(captures));
  if (clocks.empty()) return {};
  Ends reference = std::move(clocks.front().ends);
  clocks.front().offset.ahead = 0;
  // A host may be tied to the reference only through others, as in a pipeline.
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (Clock& clock : clocks) {
      check_interruption();
      if (clock.offset.ahead || !align(clock, reference)) continue;
      has_grown = true;
      for (const auto& [key, end] : std::exchange(clock.ends, {})) {
        reference.try_emplace(key, clamp_time(end - clock.offset.ahead.value_or(0)));
      }
    }
  }
  std::vector<ClockOffset> offsets;
  for (Clock& clock : clocks) offsets.push_back(std::move(clock.offset));
  return offsets;
}

}  // namespace stepwatch

#include "analysis/comm/series.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "table/statistics.h"

namespace stepwatch {
namespace {

constexpr std::size_t kMostSamples = 48;
/// A shift is believed if so many collectives fit it so many times better than they fit another.
constexpr std::size_t kLeastForShift = 6;
constexpr double kClearlyBetter = 4;

constexpr auto kPlaceOf = [](const Series::Item& item) { return item.place; };

/// A few places each way from the collective that ends nearest in time, by the hosts' own clocks.
std::set<std::int64_t> shifts_to_try(const Series& a, const Series& b) {
  constexpr std::int64_t kReach = 3;
  const Series::Item middle = b.items()[std::min(b.items().size(), kMostSamples) / 2];
  const Series::Item nearest = *std::ranges::min_element(
      a.items(), {}, [&](const Series::Item& one) { return std::abs(one.end - middle.end); });
  std::set<std::int64_t> shifts;
  for (std::int64_t by = -kReach; by <= kReach; ++by)
    shifts.insert({by, clamp_time(nearest.place.major - middle.place.major) + by});
  return shifts;
}

double mean_spacing(const Series& series) {
  const auto items = series.items() | std::views::take(kMostSamples);
  return std::abs(static_cast<double>(items.back().end - items.front().end)) /
         static_cast<double>(items.size());
}

/// Each member's next collective.
struct Cursor {
  std::uint32_t rank = 0;
  Series::Items rest;
  // Of the first of those.
  Series::Place place;
  std::uint32_t index = 0;

  void load() {
    if (rest.empty()) return;
    const Series::Item next = rest.front();
    place = next.place;
    index = next.index;
  }
};

}  // namespace

Series::Series(const Communication& communication, std::uint32_t rank,
               std::span<const std::uint32_t> indices, bool are_by_peer)
    : rank_(rank) {
  std::map<StepId, std::int64_t> counts;
  const Collectives& all = communication.of_rank(rank);
  const bool uses_numbers = std::ranges::all_of(indices, [&](std::uint32_t index) {
    return all[index].sequence &&
           (are_by_peer || !has_one_partner(communication.kind_of(all[index]).operation));
  });
  std::vector<Item> items;
  items.reserve(indices.size());
  for (const std::uint32_t index : indices) {
    const Collective& one = all[index];
    const StepId step = clamp_time(one.step.value_or(0));
    const std::int64_t number = clamp_time(one.sequence.value_or(0));
    Place place{std::ssize(items)};
    if (uses_numbers && one.step && communication.kind_of(one).is_numbered_by_capture) {
      place = {step, number};
    } else if (uses_numbers) {
      place = {number, counts[number]++};
    } else if (one.step) {
      place = {step, counts[step]++, 1};
    } else {
      is_only_counted_ = true;
    }
    items.push_back({place, index, one.time.end, one.time.length()});
  }
  for (Item& item : items) {
    if (item.place.among > 0) item.place.among = counts[item.place.major];
  }
  if (!std::ranges::is_sorted(items, {}, &Item::place))
    std::ranges::sort(items, {},
                      [](const Item& item) { return std::pair(item.place, item.index); });
  items_ = PackedRows<Item>::packed(std::move(items));
}

void Series::shift(std::int64_t by) {
  if (by == 0) return;
  std::vector<Item> items = items_.unpacked();
  for (Item& item : items) item.place.major = saturating_add(item.place.major, by);
  items_ = PackedRows<Item>::packed(std::move(items));
}

Fit fit_ends(const Series& a, const Series& b, std::int64_t shift,
             std::optional<std::int64_t> position) {
  std::vector<double> changes;
  std::vector<double> waits;
  std::vector<double> start_changes;
  std::vector<double> gaps;
  double last_longer = 0;
  std::optional<Nanos> last_distance;
  for (Series::Items rest = b.items(); !rest.empty() && waits.size() < kMostSamples;) {
    const Series::Item& item = rest.front();
    Series::Place place = item.place;
    if (position && place.minor != *position) {
      const Series::Place next{place.major + (place.minor < *position ? 0 : 1), *position};
      rest = {std::ranges::lower_bound(rest, next, {}, kPlaceOf), rest.end()};
      continue;
    }
    rest.advance(1);
    place.major = saturating_add(place.major, shift);
    const auto found = std::ranges::lower_bound(a.items(), place, {}, kPlaceOf);
    if (found == a.items().end()) break;
    const Series::Item other = *found;
    if (other.place != place) continue;
    const Nanos distance = clamp_time(item.end - other.end);
    const auto longer = static_cast<double>(item.length - other.length);
    if (last_distance) {
      const auto change = static_cast<double>(distance - *last_distance);
      changes.push_back(std::abs(change));
      start_changes.push_back(std::abs(change - (longer - last_longer)));
    }
    last_longer = longer;
    last_distance = distance;
    gaps.push_back(static_cast<double>(
        std::max<Nanos>({0, item.start() - other.end, other.start() - item.end})));
    waits.push_back(std::abs(longer));
  }
  const std::size_t samples = waits.size();
  return {samples, trimmed_mean(std::move(changes)), trimmed_mean(std::move(start_changes)),
          trimmed_mean(std::move(waits)), trimmed_mean(std::move(gaps))};
}

std::optional<std::int64_t> find_shift(const Series& a, const Series& b) {
  const bool may_stay = !b.is_only_counted() || a.items().size() == b.items().size();
  const Fit unshifted = fit_ends(a, b);
  const double negligible = mean_spacing(b) / 1000;
  if (may_stay && unshifted.scatter <= 10 * negligible) return 0;
  std::vector<std::tuple<double, double, std::int64_t>> fits;
  for (const std::int64_t shift : shifts_to_try(a, b)) {
    const Fit fit = fit_ends(a, b, shift);
    if (fit.samples >= kLeastForShift)
      fits.emplace_back(fit.scatter + negligible, fit.apart, shift);
  }
  if (fits.size() > 1) {
    std::ranges::sort(fits);
    const double bar = kClearlyBetter * std::get<0>(fits.front());
    std::erase_if(fits, [&](const auto& fit) { return std::get<0>(fit) > bar; });
    // Where several fit, the hosts' own clocks decide.
    const auto [scatter, apart, shift] =
        std::ranges::min(fits, {}, [](const auto& fit) { return std::get<1>(fit); });
    if (may_stay ? unshifted.scatter > bar : fits.size() == 1 || apart == 0) return shift;
  }
  return may_stay ? std::optional(0) : std::nullopt;
}

void line_up(std::span<const Series> all, const std::function<void(std::span<const Member>)>& visit,
             const std::function<void(Member)>& on_stray) {
  std::vector<Cursor> cursors;
  for (const Series& series : all)
    cursors.emplace_back(Cursor{series.rank(), series.items()}).load();
  std::vector<std::int64_t> counts;
  std::vector<Member> members;
  const auto front = [](const Cursor& one) { return std::pair(one.place.major, one.place.minor); };
  while (std::erase_if(cursors, [](const Cursor& one) { return one.rest.empty(); }),
         !cursors.empty()) {
    const auto place = front(*std::ranges::min_element(cursors, {}, front));
    // They are counted at the first collective of a step, which every rank with the step has.
    if (counts.empty() || place.second == 0 || counts.front() == 0) {
      counts.clear();
      for (const Cursor& one : cursors) {
        if (front(one) == place) counts.push_back(one.place.among);
      }
      std::ranges::sort(counts);
    }
    const std::int64_t usual = counts[counts.size() / 2];
    const bool most_agree = 2 * std::ranges::equal_range(counts, usual).size() > counts.size();
    members.clear();
    for (Cursor& one : cursors) {
      if (front(one) != place) continue;
      const Member member{one.rank, one.index};
      if (most_agree && one.place.among == usual) {
        members.push_back(member);
      } else {
        on_stray(member);
      }
      one.rest.advance(1);
      one.load();
    }
    if (!members.empty()) visit(members);
  }
}

}  // namespace stepwatch

#include "analysis/comm/pair_clocks.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "table/statistics.h"

namespace stepwatch {
namespace {

/// A reading rests on so many matches, over so long a time, at least.
constexpr std::size_t kLeastSamples = 5;
constexpr Nanos kLeastSpan = 1'000'000'000;

/// What one match says about how far a rank's clock is ahead of another's.
struct Sample {
  /// By the first.
  Nanos time = 0;
  Nanos likeliest = 0;
  Nanos least = -kMaxTime;
  Nanos most = kMaxTime;
};

/// What a clock needs of a collective.
struct Timed {
  Interval time;
  End end = End::kExact;
  std::uint32_t kind = 0;
};

Timed timed_part(const Communication& communication, Member member) {
  const Collective part = communication.part(member);
  return {part.time, part.end, part.kind};
}

bool are_ends_exact(const Timed& own, const Timed& other) {
  return own.end == End::kExact && other.end == End::kExact;
}

Sample sample_of(const CollectiveKind& kind, const Timed& own_part, const Timed& other_part,
                 bool share_host) {
  const Interval own = own_part.time;
  const Interval other = other_part.time;
  Sample sample{own.end, clamp_time(own.end - other.end)};
  // On a host, a send ends when it is awaited, so the system's time is the better guess. A
  // recording's times may be a stream's, which fit its host's clock only roughly.
  if (kind.timing == Timing::kOnHost &&
      ((share_host && !kind.is_tracked) || has_one_partner(kind.operation) ||
       !are_ends_exact(own_part, other_part)))
    sample.likeliest = 0;
  if (own_part.end == End::kUnseen || other_part.end == End::kUnseen) return sample;
  const bool needs_all = is_symmetric(kind.operation) && kind.operation != Operation::kOther;
  if (needs_all || kind.operation == Operation::kSend)
    sample.least = clamp_time(own.start - other.end);
  if (needs_all || kind.operation == Operation::kReceive)
    sample.most = clamp_time(own.end - other.start);
  return sample;
}

/// The middle of the quarter of the times that lie closest together.
Nanos commonest(std::vector<Nanos> times) {
  std::ranges::sort(times);
  const std::size_t width = std::min(times.size() / 4 + 1, times.size() - 1);
  std::size_t best = 0;
  for (std::size_t i = 1; i + width < times.size(); ++i) {
    if (times[i + width] - times[i] < times[best + width] - times[best]) best = i;
  }
  return times[best + width / 2];
}

struct BoundedReading {
  Clock::Reading reading;
  /// How far apart its bounds are.
  Nanos leeway = 0;
};

/// Most messages may be legs of a batch, which end only when the slowest leg does.
BoundedReading read_samples(std::span<const Sample> samples, bool are_symmetric) {
  std::vector<Nanos> likeliest;
  Nanos least = -kMaxTime;
  Nanos most = kMaxTime;
  for (const Sample& sample : samples) {
    likeliest.push_back(sample.likeliest);
    least = std::max(least, sample.least);
    most = std::min(most, sample.most);
  }
  const Nanos ahead =
      are_symmetric ? exact_median(std::move(likeliest)) : commonest(std::move(likeliest));
  const Nanos time = samples[samples.size() / 2].time;
  if (least > most) return {{time, ahead}, kMaxTime};
  return {{time, std::clamp(ahead, least, most)}, clamp_time(most - least)};
}

Clock fit_clock(std::vector<Sample> samples, bool are_symmetric) {
  std::ranges::sort(samples, {},
                    [](const Sample& one) { return std::pair(one.time, one.likeliest); });
  Clock clock{.matches = std::ssize(samples)};
  Nanos most_leeway = 0;
  for (std::span<const Sample> rest = samples; !rest.empty();) {
    std::size_t count = std::min(kLeastSamples, rest.size());
    while (count < rest.size() && rest[count].time - rest.front().time < kLeastSpan) ++count;
    if (rest.size() - count < kLeastSamples) count = rest.size();
    const auto [reading, leeway] = read_samples(rest.first(count), are_symmetric);
    clock.readings.push_back(reading);
    most_leeway = std::max(most_leeway, leeway);
    rest = rest.subspan(count);
  }
  std::vector<Nanos> misses;
  for (const Sample& sample : samples)
    misses.push_back(clamp_time(std::abs(sample.likeliest - clock.ahead_at(sample.time))));
  // Where the bounds alone have moved a clock, the guesses say nothing of its scatter.
  if (std::ranges::count(samples, 0, &Sample::likeliest) < clock.matches) {
    std::ranges::sort(misses);
    clock.scatter = are_symmetric ? misses[misses.size() / 2]
                                  : std::min(misses[misses.size() / 4], most_leeway / 4);
  }
  return clock;
}

}  // namespace

PairClocks::PairClocks(const Communication& communication, const Matching& matching)
    : communication_(&communication), links_(communication.ranks.size()) {
  for (const Match& match : matching.matches) {
    const Members members = matching.members_of(match);
    const Member first = members.front();
    if (communication.kind_of(first).timing == Timing::kLengthOnly) continue;
    for (const Member other : members.next()) {
      const auto [low, high] = std::ranges::minmax({first, other}, {}, &Member::rank);
      auto& ties = links_[low.rank][high.rank].at(is_symmetric(match.operation) ? 1 : 0).ties;
      if (ties.empty()) links_[high.rank].try_emplace(low.rank);
      ties.push_back({low.index, high.index});
    }
  }
}

std::vector<std::pair<std::uint32_t, bool>> PairClocks::partners_of(std::uint32_t rank) const {
  std::vector<std::pair<std::uint32_t, bool>> partners;
  for (const auto& [other, unused] : links_[rank])
    partners.emplace_back(other,
                          !links_[std::min(rank, other)].at(std::max(rank, other))[1].ties.empty());
  return partners;
}

const Clock& PairClocks::between(std::uint32_t rank, std::uint32_t other, bool by_symmetric) {
  const std::size_t which = by_symmetric ? 1 : 0;
  std::optional<Clock>& clock = links_[rank][other].at(which).clock;
  if (clock) return *clock;
  const std::string_view host = communication_->ranks[rank].host;
  const bool share_host = !host.empty() && host == communication_->ranks[other].host;
  std::vector<Sample> samples;
  const auto& ties = links_[std::min(rank, other)][std::max(rank, other)].at(which).ties;
  const auto parts_of = [&](Tie tie) {
    if (rank > other) std::swap(tie.of_lower, tie.of_higher);
    return std::pair(timed_part(*communication_, {rank, tie.of_lower}),
                     timed_part(*communication_, {other, tie.of_higher}));
  };
  const auto is_exact = [&](Tie tie) { return std::apply(are_ends_exact, parts_of(tie)); };
  const bool needs_exact = by_symmetric && std::ranges::any_of(ties, is_exact);
  for (const Tie tie : ties) {
    const auto [own, theirs] = parts_of(tie);
    if (!needs_exact || are_ends_exact(own, theirs))
      samples.push_back(sample_of(communication_->kinds[own.kind], own, theirs, share_host));
  }
  return clock.emplace(fit_clock(std::move(samples), by_symmetric));
}

Nanos Clock::ahead_at(Nanos time) const {
  if (readings.empty()) return 0;
  const auto after = std::ranges::upper_bound(readings, time, {}, &Reading::time);
  if (after == readings.begin()) return after->ahead;
  const Reading before = *std::prev(after);
  if (after == readings.end()) return before.ahead;
  const double share =
      static_cast<double>(time - before.time) / static_cast<double>(after->time - before.time);
  return clamp_time(before.ahead +
                    to_nanos(share * static_cast<double>(after->ahead - before.ahead)));
}

}  // namespace stepwatch

#include "runtime/guard/standstill.h"

#include <algorithm>

namespace stepwatch::guard {
namespace {

/// Of the members of one group.
struct Spread {
  std::int64_t before = 0;
  std::int64_t least = 0;
  std::int64_t most = 0;
  bool is_comparable = true;
};

std::map<std::string, Spread> spreads_of(std::span<const Position> ranks) {
  std::map<std::string, Spread> spreads;
  for (const Position& rank : ranks) {
    for (const auto& [group, count] : rank.counts) {
      Spread& spread =
          spreads.try_emplace(group, Spread{count.before, count.now, count.now}).first->second;
      spread.least = std::min(spread.least, count.now);
      spread.most = std::max(spread.most, count.now);
      spread.is_comparable &= count.before == spread.before;
    }
  }
  return spreads;
}

template <class Test>
std::vector<Rank> ranks_where(std::span<const Position> ranks, Test test) {
  std::vector<Rank> found;
  for (Rank rank = 0; rank < std::ssize(ranks); ++rank) {
    if (test(ranks[rank])) found.push_back(rank);
  }
  return found;
}

}  // namespace

Root find_root(std::span<const Position> ranks) {
  // If most are silent, the fault may as well be with whoever listens.
  const auto silent = ranks_where(ranks, [](auto& one) { return one.place == Place::kSilent; });
  if (!silent.empty()) return {silent, 2 * silent.size() <= ranks.size()};

  const std::map<std::string, Spread> spreads = spreads_of(ranks);
  const auto differs_from = [&](const Position& rank, std::int64_t Spread::* end) {
    return std::ranges::any_of(rank.counts, [&](const auto& entry) {
      const Spread& spread = spreads.at(entry.first);
      return spread.is_comparable && entry.second.now != spread.*end;
    });
  };
  const auto is_ahead = [&](const Position& rank) { return differs_from(rank, &Spread::least); };
  const auto is_behind = [&](const Position& rank) { return differs_from(rank, &Spread::most); };

  // A rank that has ended its step with fewer operations than a member has skipped one, or the
  // member has added one. Only a minority is blamed.
  const auto short_of =
      ranks_where(ranks, [&](auto& one) { return one.place == Place::kVote && is_behind(one); });
  if (!short_of.empty()) {
    const auto ahead = ranks_where(ranks, is_ahead);
    if (short_of.size() < ahead.size()) return {short_of, true};
    if (ahead.size() < short_of.size()) return {ahead, true};
    return {ranks_where(ranks, [&](auto& one) { return is_ahead(one) || is_behind(one); }), false};
  }

  // Of several, all but one may be waiting for that one's device.
  const auto free = ranks_where(
      ranks, [&](auto& one) { return one.place == Place::kElsewhere && !is_ahead(one); });
  return {free, free.size() == 1};
}

}  // namespace stepwatch::guard

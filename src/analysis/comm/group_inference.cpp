#include "analysis/comm/group_inference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "base/interruption.h"
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

constexpr double kNoFit = std::numeric_limits<double>::infinity();
/// The ends of one collective scatter by the first on devices, and across a network by up to the
/// second.
constexpr double kJitter = 2'000;
constexpr double kWideJitter = 100'000;
/// The times of one host's devices agree within this.
constexpr double kMostApartOnHost = 1'000'000;
constexpr std::size_t kLeastForFit = 4;
/// With fewer steps, the positions in a step are judged together.
constexpr std::size_t kLeastStepsByPosition = 4;

/// Calls `visit` with the first and each of a few others, near and far.
void for_some_pairs(std::size_t count, auto visit) {
  constexpr std::size_t kEnough = 8;
  for (std::size_t i = 1; i < count; i += i == 1 ? 1 : std::max<std::size_t>(1, count / kEnough))
    visit(i);
}

struct PossibleGroup {
  const DeclaredGroup* group = nullptr;
  /// Indices into the series.
  std::vector<std::size_t> members;
};

/// The largest first.
std::vector<PossibleGroup> list_candidates(const Communication& communication,
                                           std::span<const Series> unnamed) {
  std::map<Rank, std::size_t> places;
  std::vector<PossibleGroup> candidates(1);
  for (const Series& series : unnamed) {
    candidates.front().members.push_back(places.size());
    places.emplace(communication.ranks[series.rank()].rank, places.size());
  }
  std::set<std::vector<Rank>> seen;
  for (const DeclaredGroup& group : communication.groups) {
    PossibleGroup candidate{&group};
    bool is_possible =
        group.members.size() > 1 && std::ssize(group.members) != communication.world_size;
    for (const Rank rank : group.members) {
      const auto place = places.find(rank);
      if (place != places.end()) candidate.members.push_back(place->second);
      is_possible &= place != places.end() || !communication.index_of(rank);
    }
    if (is_possible && candidate.members.size() > 1 && seen.insert(group.members).second)
      candidates.push_back(std::move(candidate));
  }
  // The group of all ranks stays for what fits no other, but a smaller one says more.
  if (unnamed.size() < communication.ranks.size())
    std::ranges::rotate(candidates, candidates.begin() + 1);
  sort_rows(candidates, std::greater{},
            [](const PossibleGroup& one) { return one.members.size(); });
  return candidates;
}

/// How well a candidate's members fit each other.
struct Support {
  double scatter = 0;
  /// They are in the collective at the same time by their own clocks, or have plainly met.
  /// Otherwise it takes an offset of the clocks, which the steady lag of a pipeline's stages also
  /// looks like.
  bool is_direct = true;
};

Support support_of(const Communication& communication, const PossibleGroup& candidate,
                   std::span<const Series> unnamed, std::optional<std::int64_t> position) {
  const Series& first = unnamed[candidate.members.front()];
  Support support;
  for_some_pairs(candidate.members.size(), [&](std::size_t i) {
    const Series& other = unnamed[candidate.members[i]];
    const auto shift = first.is_only_counted() ? find_shift(first, other) : 0;
    const Fit fit = fit_ends(first, other, shift.value_or(0), position);
    const std::string_view host = communication.ranks[first.rank()].host;
    const bool is_apart = fit.apart > kMostApartOnHost;
    const bool never_meet =
        is_apart && !host.empty() && host == communication.ranks[other.rank()].host;
    // Ranks that begin far less evenly than they end have met, even if a part of them ends closer.
    const bool have_met = fit.scatter < kWideJitter && 8 * fit.scatter < fit.scatter_of_starts;
    const double scatter = have_met ? std::min(fit.scatter, kJitter) : fit.scatter;
    support.scatter =
        std::max(support.scatter, shift && fit.samples > 0 && !never_meet ? scatter : kNoFit);
    support.is_direct &= have_met || !is_apart || fit.samples < kLeastForFit;
  });
  return support;
}

/// For each series, the index of its candidate, if any fits.
std::vector<std::optional<std::size_t>> choose_at(const Communication& communication,
                                                  std::optional<std::int64_t> position,
                                                  std::span<const PossibleGroup> candidates,
                                                  std::span<const Series> unnamed) {
  std::vector<Support> supports;
  std::vector<double> best(unnamed.size(), kNoFit);
  for (const PossibleGroup& candidate : candidates) {
    supports.push_back(support_of(communication, candidate, unnamed, position));
    for (const std::size_t member : candidate.members)
      best[member] = std::min(best[member], supports.back().scatter);
  }
  std::vector<std::optional<std::size_t>> chosen(unnamed.size());
  const auto take_those = [&](double jitter, bool must_be_direct) {
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      double loosest = 0;
      for (const std::size_t member : candidates[i].members)
        loosest = std::max(loosest, chosen[member] ? kNoFit : best[member]);
      if (std::isinf(loosest) || supports[i].scatter > 2 * loosest + jitter ||
          (must_be_direct && !supports[i].is_direct))
        continue;
      for (const std::size_t member : candidates[i].members) chosen[member] = i;
    }
  };
  take_those(kJitter, /*must_be_direct=*/true);
  take_those(kJitter, /*must_be_direct=*/false);
  // A group can fit best by chance, and then not be free.
  take_those(kWideJitter, /*must_be_direct=*/false);
  return chosen;
}

/// 0 where positions are not to be told apart.
std::int64_t count_positions(std::span<const Series> unnamed) {
  std::int64_t positions = 0;
  for (const Series& series : unnamed) {
    std::size_t steps = 0;
    for (const Series::Item& item : series.items()) {
      positions = std::max(positions, item.place.among);
      steps += item.place.among > 0 && item.place.minor == 0 ? 1 : 0;
    }
    if (steps < kLeastStepsByPosition) return 0;
  }
  return positions;
}

/// The candidate of each collective that fits one.
class Choices {
 public:
  Choices(const Communication& communication, std::span<const PossibleGroup> candidates,
          std::span<const Series> unnamed)
      : positions_(count_positions(unnamed)), overruled_(unnamed.size()) {
    if (positions_ == 0)
      chosen_.push_back(choose_at(communication, std::nullopt, candidates, unnamed));
    for (std::int64_t position = 0; position < positions_; ++position) {
      check_interruption();
      chosen_.push_back(choose_at(communication, position, candidates, unnamed));
    }
  }

  /// `member` is the index of the item's series.
  std::optional<std::size_t> of(std::size_t member, const Series::Item& item) const {
    const auto found = overruled_[member].find(item.index);
    if (found != overruled_[member].end()) return found->second;
    return chosen_[positions_ > 0 ? item.place.minor : 0][member];
  }
  void overrule(std::size_t member, const Series::Item& item, std::size_t candidate) {
    overruled_[member][item.index] = candidate;
  }

 private:
  std::int64_t positions_;
  /// By position and series.
  std::vector<std::vector<std::optional<std::size_t>>> chosen_;
  std::vector<std::map<std::uint32_t, std::size_t>> overruled_;
};

/// Stages have different numbers of collectives. Those that they share come at the end of a step,
/// as for the norm of the gradients, and so are counted from there.
void choose_from_the_end(const Communication& communication,
                         std::span<const PossibleGroup> candidates, std::span<const Series> unnamed,
                         Choices& choices) {
  constexpr std::int64_t kMostShared = 4;
  std::vector<std::int64_t> counts;
  for (const Series& series : unnamed)
    counts.push_back(series.items()[series.items().size() / 2].place.among);
  const auto [fewest, most] = std::ranges::minmax(counts);
  if (fewest == most || count_positions(unnamed) == 0) return;
  std::vector<Series> tails;
  for (const Series& series : unnamed) {
    std::vector<std::uint32_t> indices;
    for (const Series::Item& item : series.items()) {
      if (item.place.among - item.place.minor <= std::min(fewest, kMostShared))
        indices.push_back(item.index);
    }
    tails.emplace_back(communication, series.rank(), indices);
  }
  std::vector<bool> crosses_stages;
  for (const PossibleGroup& one : candidates)
    crosses_stages.push_back(std::ranges::any_of(one.members, [&](std::size_t member) {
      return counts[member] != counts[one.members.front()];
    }));
  const Choices of_tails(communication, candidates, tails);
  for (std::size_t member = 0; member < unnamed.size(); ++member) {
    for (const Series::Item& item : tails[member].items()) {
      const auto group = of_tails.of(member, item);
      if (group && crosses_stages[*group]) choices.overrule(member, item, *group);
    }
  }
}

}  // namespace

std::vector<InferredGroup> infer_groups(const Communication& communication,
                                        std::vector<Series> unnamed) {
  const std::vector<PossibleGroup> candidates = list_candidates(communication, unnamed);
  if (candidates.size() == 1) return {{nullptr, std::move(unnamed)}};
  Choices choices(communication, candidates, unnamed);
  choose_from_the_end(communication, candidates, unnamed, choices);
  const std::size_t world =
      std::ranges::find(candidates, nullptr, &PossibleGroup::group) - candidates.begin();
  std::vector<InferredGroup> groups;
  for (const PossibleGroup& candidate : candidates) groups.push_back({candidate.group});
  for (std::size_t member = 0; member < unnamed.size(); ++member) {
    std::map<std::size_t, std::vector<std::uint32_t>> indices;
    for (const Series::Item& item : unnamed[member].items())
      indices[choices.of(member, item).value_or(world)].push_back(item.index);
    for (const auto& [group, of_group] : indices)
      groups[group].members.emplace_back(communication, unnamed[member].rank(), of_group);
  }
  std::erase_if(groups, [](const InferredGroup& one) { return one.members.empty(); });
  return groups;
}

bool end_together(std::span<const Series> members) {
  bool fits = true;
  for_some_pairs(members.size(), [&](std::size_t i) {
    const Fit fit = fit_ends(members.front(), members[i]);
    fits &= fit.samples < kLeastForFit || fit.scatter <= fit.wait / 2 + kWideJitter;
  });
  return fits;
}

}  // namespace stepwatch

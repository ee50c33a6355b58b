#include "analysis/findings/mends.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/interruption.h"
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

constexpr std::size_t kMostReferences = 7;
constexpr double kMostResize = 16;
constexpr std::size_t kMostRoundsCompared = 24;

void scale_slot(const StepGraph& graph, std::size_t lane, std::size_t slot, double factor,
                std::span<double> factors) {
  factors[graph.work_label(lane, slot)] *= factor;
  factors[graph.gap_label(lane, slot)] *= factor;
}

double total_of(std::span<const Slot> slots) {
  double total = 0;
  for (const Slot& slot : slots) total += slot.total();
  return total;
}

/// Those of the references that have `count` slots.
std::vector<std::vector<Slot>> load_references(const Timeline& timeline, std::size_t lane,
                                               std::size_t round,
                                               std::span<const std::size_t> references,
                                               std::size_t count) {
  std::vector<std::vector<Slot>> found;
  Chain chain;
  const auto add = [&](std::size_t other, std::size_t at) {
    if (at < timeline.rounds() && chain.load(timeline, other, at) && chain.slots().size() == count)
      found.push_back(chain.slots());
  };
  for (std::size_t i = 0; i < references.size(); i += references.size() / kMostReferences + 1)
    add(references[i], round);
  for (std::size_t distance = 1; references.empty() && distance <= 2; ++distance) {
    add(lane, round - distance);
    add(lane, round + distance);
  }
  return found;
}

void apply_relief(const Relief& relief, double amount, const StepGraph& graph,
                  std::span<double> factors) {
  const std::span<const Slot> slots = graph.slots(relief.lane);
  if (slots.empty()) return;
  const auto shorten = [](double time, double by) {
    return time > 0 ? std::max(0.0, 1 - by / time) : 1;
  };
  const double located = total_of(relief.excess);
  if (slots.size() == relief.excess.size() && located > 0) {
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
      const Slot& excess = relief.excess[slot];
      scale_slot(graph, relief.lane, slot,
                 shorten(slots[slot].total(), excess.total() * amount / located), factors);
      factors[graph.launching_label(relief.lane, slot)] *=
          shorten(slots[slot].launching, std::max(0.0, excess.launching));
    }
    return;
  }
  // A step with other collectives than usual: a pause is in its longest slot, and else all are
  // slow.
  const std::size_t longest = std::ranges::max_element(slots, {}, &Slot::total) - slots.begin();
  const bool is_pause = relief.amounts.size() == 1 && slots[longest].total() > amount;
  for (std::size_t slot = 0; slot < slots.size(); ++slot) {
    if (!is_pause || slot == longest)
      scale_slot(graph, relief.lane, slot,
                 shorten(is_pause ? slots[slot].total() : total_of(slots), amount), factors);
  }
}

struct Moments {
  double count = 0;
  double sum = 0;
  double squares = 0;

  void add(double value) {
    ++count;
    sum += value;
    squares += value * value;
  }
  double mean() const { return sum / count; }
  double error() const {
    return std::sqrt(std::max(0.0, squares / count - mean() * mean()) / count);
  }
};

/// Each microbatch has slots of its own, whose means still differ by chance. Those that chance can
/// explain get one mean.
std::vector<double> pool_means(std::span<const Moments> slots) {
  constexpr double kErrorsApart = 3;
  std::vector<std::size_t> order(slots.size());
  std::iota(order.begin(), order.end(), 0);
  sort_rows(order, {}, [&](std::size_t slot) { return slots[slot].mean(); });
  std::vector<double> means(slots.size());
  for (std::span<const std::size_t> rest = order; !rest.empty();) {
    Moments pool;
    std::size_t count = 0;
    for (; count < rest.size(); ++count) {
      const Moments& next = slots[rest[count]];
      if (count > 0 && next.mean() - pool.mean() > kErrorsApart * next.error()) break;
      pool.add(next.mean());
    }
    for (const std::size_t slot : rest.first(count)) means[slot] = pool.mean();
    rest = rest.subspan(count);
  }
  return means;
}

/// By group and number of slots.
using MeanSlots = std::map<std::pair<std::size_t, std::size_t>, std::vector<Slot>>;

MeanSlots find_mean_slots(const Scene& scene, std::span<const std::size_t> lanes,
                          std::span<const Relief> reliefs, std::span<const std::size_t> spared) {
  std::vector<std::vector<bool>> is_relieved(scene.timeline.lanes(),
                                             std::vector<bool>(scene.timeline.rounds()));
  for (const Relief& relief : reliefs) {
    for (const auto& [round, amount] : relief.amounts) is_relieved[relief.lane][round] = true;
  }
  // Of the work and of the sizes.
  std::map<MeanSlots::key_type, std::pair<std::vector<Moments>, std::vector<Moments>>> moments;
  Chain chain;
  for (const std::size_t lane : lanes) {
    check_interruption();
    for (std::size_t round = 0; round < scene.timeline.rounds(); ++round) {
      if (is_relieved[lane][round] || std::ranges::binary_search(spared, round) ||
          !chain.load(scene.timeline, lane, round))
        continue;
      const std::vector<Slot>& slots = chain.slots();
      const std::pair key(scene.group_of[lane], slots.size());
      auto& [work, bytes] = moments.try_emplace(key, slots.size(), slots.size()).first->second;
      for (std::size_t slot = 0; slot < slots.size(); ++slot) {
        work[slot].add(slots[slot].total());
        bytes[slot].add(slots[slot].bytes);
      }
    }
  }
  MeanSlots means;
  for (const auto& [key, both] : moments) {
    const std::vector<double> work = pool_means(both.first);
    const std::vector<double> bytes = pool_means(both.second);
    for (std::size_t slot = 0; slot < work.size(); ++slot)
      means[key].push_back({.work = work[slot], .bytes = bytes[slot]});
  }
  return means;
}

}  // namespace

Relief locate_excess(const Scene& scene, std::size_t lane, std::map<std::size_t, double> amounts,
                     std::span<const std::size_t> references) {
  // By the number of slots: how many rounds have it, and the sum of their excesses.
  std::map<std::size_t, std::pair<double, std::vector<Slot>>> sums;
  Chain chain;
  std::size_t seen = 0;
  for (const auto& [round, amount] : amounts) {
    if (seen++ % (amounts.size() / kMostRoundsCompared + 1) != 0 ||
        !chain.load(scene.timeline, lane, round))
      continue;
    const std::vector<Slot>& own = chain.slots();
    const auto others = load_references(scene.timeline, lane, round, references, own.size());
    if (others.empty()) continue;
    auto& [count, excess] = sums.try_emplace(own.size(), 0, own.size()).first->second;
    ++count;
    for (std::size_t slot = 0; slot < own.size(); ++slot) {
      const auto over_others = [&](auto measure) {
        std::vector<double> times;
        for (const std::vector<Slot>& other : others)
          times.push_back(std::invoke(measure, other[slot]));
        return std::invoke(measure, own[slot]) - trimmed_mean(std::move(times));
      };
      excess[slot].work += over_others(&Slot::total);
      excess[slot].launching += over_others(&Slot::launching);
    }
  }
  Relief relief{lane, std::move(amounts)};
  if (sums.empty()) return relief;
  auto& [count, excess] =
      std::ranges::max_element(sums, {}, [](const auto& one) { return one.second.first; })->second;
  for (const Slot& slot : excess)
    relief.excess.push_back({.work = slot.work / count, .launching = slot.launching / count});
  return relief;
}

Mend relieve(std::vector<Relief> reliefs) {
  return [reliefs = std::move(reliefs)](const StepGraph& graph, std::span<double> factors) {
    for (const Relief& relief : reliefs) {
      const auto amount = relief.amounts.find(graph.round());
      if (amount != relief.amounts.end()) apply_relief(relief, amount->second, graph, factors);
    }
  };
}

Mend scale_stages(const Scene& scene, std::vector<double> factors) {
  return [&scene, by_lane = std::move(factors)](const StepGraph& graph, std::span<double> all) {
    for (std::size_t lane = 0; lane < by_lane.size(); ++lane) {
      for (std::size_t slot = 0; slot < graph.slots(lane).size(); ++slot) {
        scale_slot(graph, lane, slot, by_lane[lane], all);
        all[graph.launching_label(lane, slot)] *= by_lane[lane];
      }
    }
    const Job& job = scene.timeline.job();
    for (std::size_t i = 0; i < graph.meetings().size() && !scene.timeline.is_of_sums(); ++i) {
      const auto [match, arrival] = graph.meetings()[i];
      const Members members = job.matching.members_of(job.matching.matches[match]);
      const auto stage = job.ranks[members.front().rank].stage;
      if (stage && stage == job.ranks[members.back().rank].stage)
        all[graph.transfer_label(i)] *= by_lane[graph.lane_of(arrival)];
    }
  };
}

Mend even_out(const Scene& scene, Lanes lanes, std::span<const Relief> reliefs,
              std::vector<std::size_t> spared) {
  MeanSlots means = find_mean_slots(scene, lanes, reliefs, spared);
  return [&scene, lanes = std::move(lanes), means = std::move(means), spared = std::move(spared)](
             const StepGraph& graph, std::span<double> factors) {
    if (std::ranges::binary_search(spared, graph.round())) return;
    // By meeting, the largest size of a member: as it is, and as it would be.
    std::vector<std::pair<double, double>> sizes(graph.meetings().size());
    for (const std::size_t lane : lanes) {
      const std::span<const Slot> slots = graph.slots(lane);
      const auto found = means.find({scene.group_of[lane], slots.size()});
      for (std::size_t slot = 0; found != means.end() && slot < slots.size(); ++slot) {
        const Slot& even = found->second[slot];
        const double factor = slots[slot].total() > 0 ? even.work / slots[slot].total() : 1;
        factors[graph.work_label(lane, slot)] = factors[graph.gap_label(lane, slot)] = factor;
        if (const auto meeting = graph.meeting_after(lane, slot))
          sizes[*meeting] = {std::max(sizes[*meeting].first, slots[slot].bytes), even.bytes};
      }
    }
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const auto [real, even] = sizes[i];
      // Any other is of another collective, which has swapped places with this one.
      if (real > even / kMostResize && real < even * kMostResize)
        factors[graph.size_label(i)] = even / real;
    }
  };
}

Mend one_after_another(std::vector<Mend> mends) {
  return [mends = std::move(mends)](const StepGraph& graph, std::span<double> factors) {
    for (const Mend& mend : mends) mend(graph, factors);
  };
}

}  // namespace stepwatch

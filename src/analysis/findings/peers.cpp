#include "analysis/findings/peers.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/disjoint_sets.h"
#include "base/pattern.h"

namespace stepwatch {
namespace {

/// A group binds its members if it carries this much of their traffic; a barrier does not.
constexpr double kBindingShare = 0.02;
/// A count is part of a rank's routine if this share of the steps has it.
constexpr double kRoutineShare = 0.8;
/// A rank whose routine is unique joins a group whose routine is this similar.
constexpr double kSimilar = 0.8;

/// A group of all ranks that moves so much reduces gradients, and so has replicas: messages of this
/// size or, where sizes are unknown, this share of a rank's traffic.
constexpr std::int64_t kLargeMessage = 1 << 20;
constexpr double kLargeShare = 0.2;

/// The groups that carry a rank's data, each with whether it moves that much.
std::map<std::uint32_t, bool> binding_groups(const Job& job, const JobRank& rank) {
  struct Traffic {
    double time = 0;
    std::optional<std::int64_t> largest;
  };
  std::map<std::uint32_t, Traffic> traffic;
  double total = 0;
  const Outcomes& outcomes = job.outcomes_of(rank);
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    const CollectiveKind& kind = job.name_table.collectives[rank.by_step.collectives[i].kind];
    if (!outcomes[i].is_matched() || has_one_partner(kind.operation)) continue;
    const Match& match = job.matching.matches[outcomes[i].match];
    auto& [time, largest] = traffic[match.group];
    time += static_cast<double>(match.transfer);
    total += static_cast<double>(match.transfer);
    // A reference to it would have the whole packed row decoded.
    const auto bytes = rank.by_step.collectives[i].bytes;
    largest = std::max(largest, match.operation == Operation::kBarrier ? 0 : bytes);
  }
  std::map<std::uint32_t, bool> groups;
  for (const auto& [group, of_group] : traffic) {
    const auto [time, largest] = of_group;
    if (time >= kBindingShare * total)
      groups[group] = largest ? *largest >= kLargeMessage : time >= kLargeShare * total;
  }
  return groups;
}

/// Ranks that are connected through the groups that carry their data.
DisjointSets join_by_traffic(const Job& job, const Peers& ranks) {
  std::map<std::optional<std::uint32_t>, std::vector<std::size_t>> members;
  std::set<std::optional<std::uint32_t>> large;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    const auto groups = binding_groups(job, *ranks[i]);
    if (groups.empty()) members[std::nullopt].push_back(i);
    for (const auto& [group, is_large] : groups) {
      members[group].push_back(i);
      if (is_large) large.insert(group);
    }
  }
  // Where every rank has a smaller group as well, a group of all of them may cross stages.
  std::set<std::size_t> in_smaller_group;
  for (const auto& [group, indices] : members) {
    if (indices.size() > 1 && indices.size() < ranks.size())
      in_smaller_group.insert(indices.begin(), indices.end());
  }
  DisjointSets sets(ranks.size());
  for (const auto& [group, indices] : members) {
    if (indices.size() == ranks.size() && in_smaller_group.size() == ranks.size() &&
        !large.contains(group))
      continue;
    for (const std::size_t i : indices) sets.join(i, indices.front());
  }
  return sets;
}

/// A rank that an absent one has cut off from its pipeline is a stage of its own.
std::vector<Peers> split_by_stage(const Job& job, const Peers& ranks) {
  const bool has_stages =
      std::ranges::any_of(ranks, [](const JobRank* rank) { return rank->stage > 0; });
  DisjointSets sets = has_stages ? DisjointSets(ranks.size()) : join_by_traffic(job, ranks);
  std::map<std::tuple<std::optional<std::int64_t>, std::size_t, std::int64_t>, Peers> parts;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    const auto stage = has_stages ? ranks[i]->stage : std::nullopt;
    parts[{stage, stage ? 0 : sets.root(i), stage ? 0 : ranks[i]->depth}].push_back(ranks[i]);
  }
  std::vector<Peers> groups;
  for (auto& [key, part] : parts) groups.push_back(std::move(part));
  return groups;
}

/// How often a rank runs each range in a step, and under kTasks how many kernels.
using Routine = std::map<std::uint32_t, std::int64_t>;
constexpr std::uint32_t kTasks = UINT32_MAX;

/// A profile of sums lists no kernels, and only its collectives tell what the rank does.
std::int64_t count_tasks(const StepFigures& step) {
  return step.has_only_sums() ? step.collectives : step.compute_tasks;
}

/// Whatever has no usual count on this rank is added to `irregular`.
Routine find_routine(const JobRank& rank, std::span<const StepId> steps,
                     std::set<std::uint32_t>& irregular) {
  // A step mostly has the counts of the step before, so runs of such steps are added at once.
  using Counts = std::vector<std::pair<std::uint32_t, std::int64_t>>;
  std::map<std::uint32_t, std::vector<std::int64_t>> counts;
  Counts latest;
  Counts own;
  std::size_t repeats = 0;
  const auto end_run = [&] {
    for (const auto& [name, count] : latest)
      counts[name].insert(counts[name].end(), repeats, count);
    repeats = 0;
  };
  for (const StepId step : steps) {
    own.clear();
    if (const StepFigures* figures = rank.find_step(step))
      own.emplace_back(kTasks, count_tasks(*figures));
    for (const RangeCell& cell : rank.cells_in(step))
      own.emplace_back(cell.row.range, cell.row.count);
    if (own != latest) {
      end_run();
      latest = own;
    }
    ++repeats;
  }
  end_run();
  const std::size_t step_count = counts[kTasks].size();
  Routine routine;
  for (auto& [name, seen] : counts) {
    if (2 * seen.size() <= step_count) {
      if (static_cast<double>(seen.size()) > (1 - kRoutineShare) * static_cast<double>(step_count))
        irregular.insert(name);
      continue;
    }
    if (!std::ranges::is_sorted(seen)) std::ranges::sort(seen);
    const std::int64_t usual = seen[seen.size() / 2];
    if (static_cast<double>(std::ranges::count(seen, usual)) <
        kRoutineShare * static_cast<double>(step_count)) {
      irregular.insert(name);
    } else if (usual > 0) {
      routine[name] = usual;
    }
  }
  return routine;
}

std::int64_t count_in(const Routine& routine, std::uint32_t name) {
  const auto found = routine.find(name);
  return found != routine.end() ? found->second : 0;
}

/// From 0 to 1. A routine that only adds ranges to the other, such as logging, is close to it.
double similarity(const Routine& a, const Routine& b) {
  const auto share = [](std::int64_t part, std::int64_t whole) {
    return whole == 0 ? 1 : static_cast<double>(part) / static_cast<double>(whole);
  };
  Routine either = a;
  either.insert(b.begin(), b.end());
  either.erase(kTasks);
  std::int64_t common = 0;
  std::int64_t all = 0;
  bool a_is_part = true;
  bool b_is_part = true;
  for (const auto& [name, unused] : either) {
    const std::int64_t in_a = count_in(a, name);
    const std::int64_t in_b = count_in(b, name);
    common += std::min(in_a, in_b);
    all += std::max(in_a, in_b);
    a_is_part &= in_a == 0 || in_a == in_b;
    b_is_part &= in_b == 0 || in_a == in_b;
  }
  const double ranges = std::max(share(common, all), a_is_part || b_is_part ? kSimilar : 0);
  const std::int64_t tasks_a = count_in(a, kTasks);
  const std::int64_t tasks_b = count_in(b, kTasks);
  const bool one_more_at_most = std::abs(tasks_a - tasks_b) <= 1;
  return std::min(
      ranges, one_more_at_most ? 1 : share(std::min(tasks_a, tasks_b), std::max(tasks_a, tasks_b)));
}

std::vector<Peers> split_by_routine(const Peers& ranks, std::span<const StepId> steps,
                                    std::set<std::uint32_t> irregular, bool is_pipeline) {
  std::vector<Routine> routines;
  for (const JobRank* rank : ranks) routines.push_back(find_routine(*rank, steps, irregular));
  std::map<Routine, Peers> alike;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    std::erase_if(routines[i], [&](const auto& entry) { return irregular.contains(entry.first); });
    alike[routines[i]].push_back(ranks[i]);
  }

  // Ranks that differ from the rest in the same way are a stage. One rank that differs a little
  // is just a rank, and may be the slow one, unless it may be a stage of an unknown pipeline.
  std::vector<std::pair<Routine, Peers>> groups;
  for (const auto& [routine, members] : alike) {
    if (members.size() > 1 || is_pipeline) groups.emplace_back(routine, members);
  }
  for (const auto& entry : alike) {
    if (entry.second.size() > 1 || is_pipeline) continue;
    const auto closeness = [&](const auto& group) { return similarity(entry.first, group.first); };
    const auto closest = std::ranges::max_element(groups, {}, closeness);
    if (closest != groups.end() && closeness(*closest) >= kSimilar) {
      closest->second.push_back(entry.second.front());
    } else {
      groups.emplace_back(entry);
    }
  }
  std::vector<Peers> result;
  for (auto& [routine, members] : groups) result.push_back(std::move(members));
  return result;
}

}  // namespace

std::vector<Rank> numbers_of(const Peers& ranks) {
  std::vector<Rank> numbers;
  for (const JobRank* rank : ranks) numbers.push_back(rank->rank);
  return numbers;
}

std::vector<Peers> find_peers(const Job& job, const Peers& ranks, std::span<const StepId> steps) {
  const NameTable& name_table = job.name_table;
  // A range that is named after its rank differs on every rank, and says nothing about the work.
  // Nor does how often Python collects its garbage, or what is timed only in some steps.
  std::set<std::uint32_t> personal;
  const Patterns rank_number({R"((?i)rank[-_ =:]?\d)"});
  for (std::uint32_t range = 0; range < name_table.ranges.size(); ++range) {
    const std::string& name = name_table.ranges[range].name;
    if (name == "gc" || name_table.ranges[range].domain == kModuleDomain ||
        rank_number.found_in(name))
      personal.insert(range);
  }
  const bool has_messages =
      std::ranges::any_of(name_table.collectives, has_one_partner, &CollectiveKind::operation);
  std::vector<Peers> groups;
  for (const Peers& connected : split_by_stage(job, ranks)) {
    const bool is_pipeline = has_messages && !connected.front()->stage;
    for (Peers& group : split_by_routine(connected, steps, personal, is_pipeline)) {
      std::ranges::sort(group, {}, &JobRank::rank);
      groups.push_back(std::move(group));
    }
  }
  std::ranges::sort(groups, {}, [](const Peers& group) { return group.front()->rank; });
  return groups;
}

}  // namespace stepwatch

#include "import/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <map>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "base/sort_rows.h"

namespace stepwatch {
namespace {

using Captures = std::vector<Capture*>;

constexpr std::int64_t kMostReplicas = 1 << 20;
/// A later capture's steps are raised by a power of ten, so that they stay recognisable.
constexpr StepId kLeastShift = 1000;

Placement& placement_of(const Capture& capture, std::span<Source> sources) {
  return sources[capture.id.first].placement;
}

bool could_be_replicas(std::span<const Source> sources, std::span<const FileOutcome> outcomes,
                       std::optional<std::int64_t>& world_size) {
  std::map<std::optional<std::int64_t>, std::optional<Interval>> times;
  std::set<std::string_view> hosts;
  for (const FileOutcome& outcome : outcomes) {
    for (const Capture& capture : outcome.captures) {
      if (!capture.rank) continue;
      const auto size = capture.origin.world_size;
      if (size && std::exchange(world_size, size).value_or(*size) != size) return false;
      hosts.insert(capture.origin.host);
      auto& time = times[replica_of(capture.origin, sources[capture.id.first])];
      if (capture.time) time = hull(time, *capture.time);
    }
  }
  Interval common{-kMaxTime, kMaxTime};
  for (const auto& time : times | std::views::values) {
    if (time) common = {std::max(common.start, time->start), std::min(common.end, time->end)};
  }
  return common.start <= saturating_add(common.end, hosts.size() > 1 ? kLongestClockSkew : 0);
}

/// Of two copies, the lower is read.
int distance_from_original(const Capture& capture) {
  return (capture.origin.part ? 1 : 0) + (capture.source->packing.archive.empty() ? 0 : 2);
}

bool is_same_capture(const Capture& a, const Capture& b) {
  return a.time && a.time == b.time && a.process == b.process && a.steps == b.steps;
}

/// As `a.json.gz` is of `a.json`, or a member of one archive is of that in another.
bool is_copy_of(const Source& copy, const Source& original) {
  const auto name = [](const Source& source) {
    const Path path = source.packing.archive.empty() ? source.path : source.path.filename();
    return std::string(without_compression_suffix(path.native()));
  };
  return name(copy) == name(original) &&
         (copy.packing.archive.empty() || copy.packing.archive != original.packing.archive);
}

bool gives_way(const Capture& one, const Capture& other) {
  if (one.source == other.source) return false;
  if (distance_from_original(one) == distance_from_original(other)) {
    return one.id > other.id && is_same_capture(one, other) &&
           is_copy_of(*one.source, *other.source);
  }
  return distance_from_original(one) > distance_from_original(other) &&
         (one.rank ? !why_not_windows(one, other).empty() : is_same_capture(one, other));
}

bool leave_out_copies(Captures& captures, std::span<Source> sources, Warnings& notes) {
  std::map<std::pair<std::optional<Rank>, std::optional<Interval>>, Captures> rivals;
  for (Capture* one : captures)
    rivals[{one->rank, one->rank ? std::nullopt : one->time}].push_back(one);
  std::map<const Capture*, const Capture*> better;
  // An archive of another run must not fill in the ranks that this one lacks.
  std::map<Path, const Capture*> better_than_archive;
  for (const Captures& group : rivals | std::views::values) {
    for (const Capture* one : group) {
      const auto other =
          std::ranges::find_if(group, [&](const Capture* it) { return gives_way(*one, *it); });
      if (other == group.end()) continue;
      better[one] = *other;
      const Path& archive = one->source->packing.archive;
      if (!archive.empty() && archive != (*other)->source->packing.archive &&
          !is_same_capture(*one, **other))
        better_than_archive.emplace(archive, *other);
    }
  }
  const auto leave_out = [&](const Capture* one) {
    const auto whole = better_than_archive.find(one->source->packing.archive);
    if (whole != better_than_archive.end()) better.emplace(one, whole->second);
    if (!better.contains(one)) return false;
    placement_of(*one, sources).left_out.insert(one->origin.part.value_or(0));
    notes.add(Problem::kSupersededFile,
              fmt::format("{} is not used, because {} has the same ranks",
                          one->source->path.string(), better[one]->source->path.string()));
    return true;
  };
  return std::erase_if(captures, leave_out) > 0;
}

/// A rank's captures, in runs within which the steps go on rising.
std::vector<Captures> split_at_restarts(Captures windows) {
  sort_rows(windows, {}, &Capture::time);
  std::vector<Captures> runs;
  for (Capture* window : windows) {
    if (runs.empty() || window->steps.value_or(Interval{}).start <=
                            runs.back().back()->steps.value_or(Interval{}).end)
      runs.emplace_back();
    runs.back().push_back(window);
  }
  return runs;
}

/// For a rank that lacks some of the captures that `all` are.
std::size_t nearest_in_time(const Captures& run, const std::vector<Captures>& all) {
  const auto start = [](const Captures& one) {
    return static_cast<double>(one.front()->time.value_or(Interval{}).start);
  };
  const auto distance = [&](const Captures& other) { return std::abs(start(other) - start(run)); };
  return std::ranges::min_element(all, {}, distance) - all.begin();
}

void shift_runs(const std::vector<Captures>& runs, const std::vector<Captures>& all, StepId unit,
                std::span<Source> sources, Warnings& notes) {
  std::size_t place = 0;
  for (const Captures& run : runs) {
    if (runs.size() < all.size()) place = std::max(place, nearest_in_time(run, all));
    const StepId shift = unit * static_cast<StepId>(place++);
    if (shift == 0) continue;
    for (const Capture* capture : run) {
      placement_of(*capture, sources).step_shifts[capture->origin.part.value_or(0)] = shift;
      notes.add(Problem::kRenumbered, fmt::format("{} is added to the steps of {}", shift,
                                                  capture->source->path.string()));
    }
  }
}

bool shift_steps(const Captures& captures, std::span<Source> sources, Warnings& notes) {
  std::map<std::optional<Rank>, Captures> by_rank;
  StepId unit = kLeastShift;
  for (Capture* capture : captures) {
    const auto steps = capture->steps;
    if (!steps || !capture->time) continue;
    if (steps->start < 0 || steps->end > INT32_MAX) return false;
    while (unit <= steps->end + 1) unit *= 10;
    Captures& windows = by_rank[capture->rank];
    // check_windows says what is wrong then.
    const auto clashes = [&](const Capture* other) {
      return !why_not_windows(*capture, *other).empty();
    };
    if (std::ranges::any_of(windows, clashes)) return false;
    windows.push_back(capture);
  }
  std::vector<std::vector<Captures>> ranks;
  for (const Captures& windows : by_rank | std::views::values)
    ranks.push_back(split_at_restarts(windows));
  const auto fullest = std::ranges::max_element(ranks, {}, std::ranges::size);
  if (fullest == ranks.end() || fullest->size() == 1) return false;
  for (const std::vector<Captures>& runs : ranks) shift_runs(runs, *fullest, unit, sources, notes);
  return true;
}

}  // namespace

std::optional<std::int64_t> replica_of(const Origin& origin, const Source& source) {
  const auto replica = origin.part ? origin.replica : source.surroundings.replica;
  return replica.value_or(0) < kMostReplicas ? replica : std::nullopt;
}

Rank first_rank_of(const Origin& origin, const Source& source) {
  return replica_of(origin, source).value_or(0) * source.placement.ranks_per_replica;
}

bool plan_replicas(std::span<Source> sources, std::span<const FileOutcome> outcomes,
                   Warnings& notes) {
  std::map<Rank, std::set<std::int64_t>> replicas_of_rank;
  std::int64_t last_replica = 0;
  for (const FileOutcome& outcome : outcomes) {
    for (const auto& [rank, replica] : outcome.own_ranks) {
      if (!replica || rank > INT32_MAX) return false;
      replicas_of_rank[rank].insert(*replica);
      last_replica = std::max(last_replica, *replica);
    }
  }
  std::optional<std::int64_t> world_size;
  if (std::ranges::none_of(replicas_of_rank,
                           [](const auto& one) { return one.second.size() > 1; }) ||
      !could_be_replicas(sources, outcomes, world_size) || world_size > INT32_MAX) {
    return false;
  }
  const std::int64_t size = std::max(world_size.value_or(0), replicas_of_rank.rbegin()->first + 1);
  for (Source& source : sources) source.placement = {last_replica + 1, size};
  notes.add(
      Problem::kRenumbered,
      fmt::format("each replica counts from 0, so rank r of replica d is rank {}d + r", size));
  return true;
}

bool plan_captures(std::span<Source> sources, std::span<const FileOutcome> outcomes,
                   Warnings& notes) {
  std::vector<Capture> copies;
  for (const FileOutcome& outcome : outcomes)
    std::ranges::copy(outcome.captures, std::back_inserter(copies));
  Captures captures;
  for (Capture& capture : copies) captures.push_back(&capture);
  const bool has_copies = leave_out_copies(captures, sources, notes);
  Warnings said_later;
  number_unranked(captures, {}, said_later);
  return shift_steps(captures, sources, notes) || has_copies;
}

void place(Profile& profile, const Source& source) {
  const Placement& placement = source.placement;
  Origin& origin = profile.origin;
  if (const auto shift = placement.step_shifts.find(origin.part.value_or(0));
      shift != placement.step_shifts.end()) {
    for (Step& step : profile.steps) step.id = saturating_add(step.id, shift->second);
    for (StatedBreakdown& stated : profile.stated_breakdowns) {
      if (stated.step) stated.step = saturating_add(*stated.step, shift->second);
    }
  }
  if (placement.replicas == 0) return;
  origin.world_size = placement.replicas * placement.ranks_per_replica;
  // They would count ranks within the replica.
  profile.groups.clear();
  const auto confine = [&](CollectiveId& id) {
    if (!id.group && !id.group_size) id.group_size = placement.ranks_per_replica;
    id.group =
        profile.names.intern(fmt::format("replica {} {}", replica_of(origin, source).value_or(0),
                                         id.group ? profile.names[*id.group] : ""));
    id.peer.reset();
  };
  for (HostCollective& collective : profile.host_collectives) confine(collective.id);
  for (std::size_t i = 0; i < profile.tasks.size(); ++i) {
    if (profile.tasks[i].kind == TaskKind::kCommunication) confine(profile.task_collectives[i]);
  }
}

}  // namespace stepwatch

#include "analysis/status/find_status.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <system_error>
#include <tuple>

#include "base/sort_rows.h"
#include "base/units.h"
#include "model/collective_names.h"

namespace stepwatch {
namespace {

/// A world size beyond this is a mistake, and its missing ranks are not listed.
constexpr std::int64_t kLargestJob = 1 << 20;

std::string_view name_of(ProcessState state) {
  switch (state) {
    case ProcessState::kDead: return "dead";
    case ProcessState::kSuspended: return "suspended";
    case ProcessState::kFailed: return "failed";
    case ProcessState::kExiting: return "exiting";
    case ProcessState::kExited: return "exited";
    case ProcessState::kStopped: return "stopped";
    case ProcessState::kRunning: return "running";
    case ProcessState::kDumped: return "dumped";
  }
  std::abort();
}

StatusRange to_status(const ProcessStatus& process, const ProcessStatus::Range& range) {
  return {
      process.process, range.thread, range.thread_name, {range.domain, range.name}, range.open_for};
}

RankStatus to_status(const RankProcesses& rank, const ProcessStatus& principal) {
  const ProcessState state = principal.state;
  RankStatus status{.rank = rank.standing.rank,
                    .state = name_of(state),
                    .is_alive = is_alive(state),
                    .step = principal.step,
                    .in_step_for = principal.in_step_for,
                    .stack = rank.standing.stack,
                    .level = principal.level,
                    .host = principal.host,
                    .source = principal.source};
  if (state != ProcessState::kDumped) {
    status.silent_for = principal.silent_for;
    status.process = principal.process;
  }
  if (const auto* range = principal.innermost_range()) status.range = to_status(principal, *range);
  const std::vector<Call>& blocking = rank.standing.blocking;
  if (!blocking.empty() && !blocking.front().group.empty()) status.call = blocking.front();
  if (state == ProcessState::kExited || state == ProcessState::kExiting)
    status.exit_status = principal.code;
  for (const ProcessStatus& process : rank.processes) {
    if (&process != &principal && is_alive(process.state) != true) continue;
    for (const ProcessStatus::Range& range : process.open_ranges) {
      status.open_ranges.push_back(to_status(process, range));
    }
  }
  return status;
}

struct Place {
  ProcessState state;
  int code;
  std::optional<StepId> step;
  std::optional<QualifiedName> range;
  /// Of a dump, which has no ranges.
  std::optional<Operation> operation;

  friend auto operator<=>(const Place&, const Place&) = default;
};

struct RankGroup {
  Place place;
  std::vector<Rank> ranks;
  std::vector<Nanos> times;
  std::vector<Nanos> silences;
};

std::optional<Nanos> middle(std::vector<Nanos> values) {
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  return values[values.size() / 2];
}

std::string subject(const std::vector<Rank>& ranks) {
  if (ranks.size() == 1) return fmt::format("Rank {}", ranks.front());
  return fmt::format("{} ranks ({})", format_count(std::ssize(ranks)), format_ids(ranks, 4));
}

std::string describe_group(const RankGroup& group) {
  const auto& [state, code, step, range, operation] = group.place;
  const bool is_one = group.ranks.size() == 1;
  const std::string time = format_age(middle(group.times).value_or(0));
  const std::string silence = format_age(middle(group.silences).value_or(0));
  const std::string at_step = step ? fmt::format(" at step {}", *step) : "";
  const std::string in_range = range ? fmt::format(" in `{}`", range->display()) : "";
  const std::string where = in_range + at_step;
  const std::string who = subject(group.ranks);
  const char* has = is_one ? "has" : "have";
  switch (state) {
    case ProcessState::kRunning:
      if (range) return fmt::format("{} {} been{} for {}{}.", who, has, in_range, time, at_step);
      if (step && group.times.empty()) {
        return fmt::format("{} {} past step {}, outside any range.", who, is_one ? "is" : "are",
                           *step);
      }
      if (step)
        return fmt::format("{} {} been{} for {}, outside any range.", who, has, at_step, time);
      return fmt::format("{} {} outside any step or range.", who, is_one ? "is" : "are");
    case ProcessState::kDead:
      return fmt::format("{} died {} ago{}{}.", who, silence, where,
                         range && middle(group.times).value_or(0) > 0
                             ? fmt::format(", {} after that range began", time)
                             : "");
    case ProcessState::kSuspended:
      return fmt::format("{} {} been suspended for {}{}.", who, has, silence, where);
    case ProcessState::kFailed:
      return fmt::format("{} could not go on recording {} ago{}: {}.", who, silence, where,
                         std::generic_category().message(code));
    case ProcessState::kExiting:
      return fmt::format("{} {} exiting with status {}{}.", who, is_one ? "is" : "are", code,
                         where);
    case ProcessState::kExited:
      return fmt::format("{} exited with status {}{}, {} ago.", who, code, where, silence);
    case ProcessState::kStopped:
      return fmt::format("{} stopped recording{}, {} ago.", who, where, silence);
    case ProcessState::kDumped:
      return fmt::format("{} {} in {}.", who, is_one ? "was" : "were",
                         operation ? name_of(*operation) : "no collective");
  }
  std::abort();
}

/// The fewer ranks, the odder. Of equally few, those in trouble, those behind, and those that are
/// not where ranks wait for others.
auto usualness(const RankGroup& group) {
  const auto& [state, code, step, range, operation] = group.place;
  const bool waits =
      operation ||
      (range && (sounds_like_waiting(range->name) || is_collective_range(range->name)));
  return std::tuple(group.ranks.size(), state, code == 0, step, waits,
                    -middle(group.times).value_or(0));
}

void add_missing_ranks(JobStatus& status, const Selection& selection, std::string_view file) {
  std::vector<Rank> missing;
  const std::int64_t size = status.world_size.value_or(0);
  for (Rank rank = 0; size <= kLargestJob && rank < size; ++rank) {
    if (selection.contains(rank) &&
        !std::ranges::binary_search(status.ranks, rank, {}, &RankStatus::rank)) {
      missing.push_back(rank);
    }
  }
  if (missing.empty()) return;
  const auto place = std::ranges::find_if(status.groups, [&](const StatusGroup& group) {
    return group.ranks.size() >= missing.size();
  });
  std::string text = fmt::format("{} {} no {} here.", subject(missing),
                                 missing.size() == 1 ? "has" : "have", file);
  status.groups.insert(place, {.ranks = missing, .state = "missing", .text = std::move(text)});
}

bool is_dumped(const RankProcesses& rank) { return rank.standing.state == ProcessState::kDumped; }

/// Recordings and dumps number their collectives differently, so each is asked by itself.
std::optional<Stop> find_stop_in(std::span<const RankProcesses> ranks,
                                 std::optional<Nanos> hang_after) {
  std::vector<Standing> recorded;
  std::vector<Standing> dumped;
  for (const RankProcesses& rank : ranks)
    (is_dumped(rank) ? dumped : recorded).push_back(rank.standing);
  std::optional<Stop> stop = find_stop(recorded, hang_after);
  if (stop && !stop->ranks.empty()) return stop;
  std::optional<Stop> in_dumps = explain_hang(dumped, std::nullopt);
  return in_dumps && (!stop || !in_dumps->ranks.empty() || stop->is_crash()) ? in_dumps : stop;
}

/// Those that an earlier attempt has left, and those after which the job has gone on.
void drop_stale_dumps(std::vector<RankProcesses>& ranks) {
  // A host can run this far ahead of its last collective.
  constexpr Nanos kLeeway = 5'000'000'000;
  Nanos dumped_at = 0;
  Nanos moved_at = 0;
  for (const RankProcesses& rank : ranks) {
    Nanos& latest = is_dumped(rank) ? dumped_at : moved_at;
    latest = std::max(latest, rank.standing.moved_at);
  }
  if (moved_at - kLeeway > dumped_at) std::erase_if(ranks, is_dumped);
}

}  // namespace

RankProcesses gather_processes(std::vector<ProcessStatus> processes) {
  const ProcessStatus& principal = principal_of(processes);
  Standing standing = find_standing(principal.rank.value_or(0), principal);
  for (ProcessStatus& process : processes) process.moves = {};
  return {std::move(processes), std::move(standing)};
}

JobStatus find_status(std::vector<RankProcesses> ranks, const Selection& selection,
                      std::optional<Nanos> hang_after) {
  const auto rank_of = [](const RankProcesses& one) { return one.standing.rank; };
  sort_rows(ranks, {},
            [&](const RankProcesses& one) { return std::pair(rank_of(one), is_dumped(one)); });
  drop_stale_dumps(ranks);
  JobStatus status{.stop = find_stop_in(ranks, hang_after)};
  std::erase_if(ranks, [&](const RankProcesses& one) { return !selection.contains(rank_of(one)); });
  ranks.erase(std::ranges::unique(ranks, {}, rank_of).begin(), ranks.end());
  std::map<Place, RankGroup> by_place;
  for (const RankProcesses& rank : ranks) {
    const ProcessStatus& principal = principal_of(rank.processes);
    const RankStatus& found = status.ranks.emplace_back(to_status(rank, principal));
    for (const ProcessStatus& process : rank.processes) {
      std::ranges::copy(process.recoveries, std::back_inserter(status.recoveries));
    }
    status.world_size = std::max(status.world_size, principal.world_size);

    const Place place{
        principal.state, principal.code, found.step,
        found.range ? std::optional(found.range->name) : std::nullopt,
        is_dumped(rank) && found.call ? std::optional(found.call->operation) : std::nullopt};
    RankGroup& group = by_place.try_emplace(place, RankGroup{place}).first->second;
    group.ranks.push_back(found.rank);
    group.silences.push_back(principal.silent_for);
    if (const auto time = found.range ? found.range->open_for : found.in_step_for) {
      group.times.push_back(*time);
    }
  }
  std::vector<RankGroup> groups;
  for (auto& [place, group] : by_place) groups.push_back(std::move(group));
  const std::vector<Rank> roots = status.stop.value_or(Stop()).ranks;
  sort_rows(groups, {}, [&](const RankGroup& group) {
    const auto is_root = [&](Rank rank) { return std::ranges::binary_search(roots, rank); };
    return std::pair(std::ranges::none_of(group.ranks, is_root), usualness(group));
  });
  for (const RankGroup& group : groups) {
    status.groups.push_back({group.ranks, name_of(group.place.state), group.place.step,
                             group.place.range, middle(group.times), describe_group(group)});
  }
  add_missing_ranks(status, selection,
                    std::ranges::all_of(ranks, is_dumped) ? "dump" : "recording");
  keep_each_once(status.recoveries);
  return status;
}

}  // namespace stepwatch

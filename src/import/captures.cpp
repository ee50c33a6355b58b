#include "import/captures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "base/sort_rows.h"
#include "base/text.h"

namespace stepwatch {
namespace {

std::string name_both(const Capture& a, const Capture& b) {
  return fmt::format("{} and {}", a.source->path.string(), b.source->path.string());
}

[[noreturn]] void clash(const Capture& a, const Capture& b, std::string_view how) {
  throw Error(fmt::format("{} {}. Name the files of one run, or give each run its own folder.",
                          name_both(a, b), how));
}

template <class T>
bool known_to_differ(const std::optional<T>& a, const std::optional<T>& b) {
  return a && b && *a != *b;
}

/// Calls `report` with two captures that have different values, if there are any.
template <class Value, class Report>
void find_disagreement(std::span<Capture* const> captures, Value value, Report report) {
  const Capture* first = nullptr;
  for (const Capture* capture : captures) {
    if (!value(*capture)) continue;
    if (first == nullptr) first = capture;
    if (value(*capture) != value(*first)) return report(*first, *capture);
  }
}

/// Calls `report(early, late, gap)` if one rank's `extent` ends before another rank's begins.
void find_gap(std::span<Capture* const> captures, std::optional<Interval> Capture::* extent,
              auto report) {
  struct RankExtent {
    std::optional<Interval> whole;
    const Capture* capture = nullptr;
  };
  std::map<std::optional<Rank>, RankExtent> ranks;
  for (const Capture* capture : captures) {
    if (const auto& part = capture->*extent) {
      RankExtent& rank = ranks[capture->rank];
      rank = {hull(rank.whole, *part), capture};
    }
  }
  if (ranks.empty()) return;
  const auto whole = [](const auto& entry) { return entry.second.whole.value_or(Interval{}); };
  const auto& early =
      *std::ranges::min_element(ranks, {}, [&](const auto& one) { return whole(one).end; });
  const auto& late =
      *std::ranges::max_element(ranks, {}, [&](const auto& one) { return whole(one).start; });
  if (whole(late).start > whole(early).end) {
    report(*early.second.capture, *late.second.capture,
           static_cast<double>(whole(late).start) - static_cast<double>(whole(early).end));
  }
}

bool are_on_one_host(const Capture& a, const Capture& b) {
  return !a.origin.host.empty() && a.origin.host == b.origin.host;
}

/// Containers give every run the same process ids, so those alone do not show one process.
bool is_captured_again(const Capture& a, const Capture& b) {
  constexpr double kMinute = 60e9;
  if (!a.process || !b.process || !a.time || !b.time) return false;
  const double apart =
      std::abs(static_cast<double>(a.time->start) - static_cast<double>(b.time->start));
  const bool is_in_one_folder = a.source->path.parent_path() == b.source->path.parent_path();
  return apart <= (is_in_one_folder ? 24 * 60 : 10) * kMinute;
}

/// Without ranks, time is all that says that files are of one job. Ranks that never meet give no
/// reason to allow for clocks that differ.
void check_same_time(std::span<Capture* const> captures) {
  std::vector<Capture*> unranked;
  std::ranges::copy_if(captures, std::back_inserter(unranked),
                       [](const Capture* capture) { return capture->origin.is_rank_made_up; });
  find_gap(unranked, &Capture::time, [](const Capture& a, const Capture& b, double gap) {
    const bool may_be_skew = a.communicates && b.communicates && !are_on_one_host(a, b) &&
                             gap <= static_cast<double>(kLongestClockSkew);
    if (a.source != b.source && !may_be_skew)
      clash(a, b,
            "were not captured at the same time, and nothing says that they are ranks of one job");
  });
}

}  // namespace

std::string_view why_not_windows(const Capture& a, const Capture& b) {
  const bool share_steps =
      a.steps && b.steps && a.steps->start <= b.steps->end && b.steps->start <= a.steps->end;
  const bool share_time =
      a.time && b.time &&
      (a.time == b.time || (a.time->start < b.time->end && b.time->start < a.time->end));
  const bool is_other_process =
      a.origin.format != b.origin.format || known_to_differ(a.process, b.process) ||
      (!a.origin.host.empty() && !b.origin.host.empty() && !are_on_one_host(a, b));
  // A process that is profiled again may count its steps from the start.
  if (!is_other_process && !share_time && is_captured_again(a, b)) return {};
  if (share_steps) return "cover the same steps";
  if (is_other_process) return "come from different processes";
  if (share_time) return "cover the same time";
  if (a.time && b.time && a.steps && b.steps && (a.steps < b.steps) != (a.time < b.time)) {
    return "have step numbers that go down as time goes on";
  }
  return {};
}

void drop_bystanders(std::vector<Capture*>& captures, const std::set<Rank>& unread,
                     Warnings& warnings) {
  std::set<Rank> ranks = unread;
  std::optional<std::int64_t> world_size;
  bool ranks_have_tasks = false;
  for (const Capture* capture : captures) {
    if (!capture->rank) continue;
    ranks.insert(*capture->rank);
    world_size = std::max(world_size, capture->origin.world_size);
    ranks_have_tasks |= capture->has_tasks;
  }
  const bool is_full = world_size && std::ssize(ranks) >= world_size;
  std::erase_if(captures, [&](const Capture* capture) {
    const bool is_idle =
        ranks_have_tasks && !capture->has_tasks && !capture->communicates && !capture->steps;
    if (capture->rank || (!is_full && !is_idle)) return false;
    warnings.add(
        Problem::kSkippedFile,
        Error(capture->source->path, is_full ? "it has no rank, and all ranks of the job are there"
                                             : "it has no rank, and uses no device")
            .what());
    return true;
  });
}

Capture describe_capture(const Source& source, const Profile& profile) {
  Capture capture{.source = &source,
                  .origin = profile.origin,
                  .is_empty = profile.empty(),
                  .has_tasks = !profile.tasks.empty(),
                  .communicates = !profile.host_collectives.empty() ||
                                  std::ranges::count(profile.tasks, TaskKind::kCommunication,
                                                     &DeviceTask::kind) > 0};
  std::optional<ThreadIndex> thread;
  for (const Step& step : profile.steps) {
    if (!profile.has_only_sums || step.host.length() > 0)
      capture.time = hull(capture.time, step.host);
    capture.steps = hull(capture.steps, {step.id, step.id});
    if (!thread) thread = step.thread;
  }
  if (profile.steps.empty()) capture.time = profile.extent;
  if (capture.time) {
    capture.time->start += profile.origin.time_base;
    capture.time->end += profile.origin.time_base;
  }
  if (!thread) thread = profile.first_thread;
  if (thread) capture.process = profile.threads[*thread].process;
  return capture;
}

void number_unranked(std::span<Capture* const> captures, std::set<Rank> taken, Warnings& warnings) {
  std::vector<Capture*> unranked;
  for (Capture* capture : captures) {
    if (capture->rank) {
      taken.insert(*capture->rank);
    } else {
      unranked.push_back(capture);
    }
  }
  sort_rows(unranked, {}, [](const Capture* capture) {
    return std::tie(capture->source->surroundings.host_id, capture->source->surroundings.device);
  });

  std::map<std::int64_t, std::vector<Capture*>> by_process;
  Rank next = 0;
  for (Capture* capture : unranked) {
    capture->origin.is_rank_made_up = true;
    if (capture->process) {
      std::vector<Capture*>& windows = by_process[*capture->process];
      const auto fits = [&](const Capture* other) {
        return other->source->surroundings.device == capture->source->surroundings.device &&
               why_not_windows(*capture, *other).empty();
      };
      if (!std::ranges::all_of(windows, fits)) windows.clear();
      if (!windows.empty()) capture->rank = windows.front()->rank;
      windows.push_back(capture);
    }
    if (!capture->rank) {
      while (taken.contains(next)) ++next;
      capture->rank = next++;
    }
    warnings.add(Problem::kRankFromOrder,
                 fmt::format("{}{} is rank {}",
                             capture->origin.part && capture->process
                                 ? fmt::format("process {} of ", *capture->process)
                                 : "",
                             capture->source->path.string(), capture->rank.value_or(0)));
  }
}

void check_windows(std::span<Capture* const> captures, Warnings& warnings) {
  std::map<Rank, std::vector<const Capture*>> by_rank;
  for (const Capture* capture : captures) {
    const Rank rank = capture->rank.value_or(0);
    std::vector<const Capture*>& windows = by_rank[rank];
    if (!windows.empty() && windows.back()->source == capture->source) continue;
    for (const Capture* other : windows) {
      if (const auto why = why_not_windows(*other, *capture); !why.empty()) {
        clash(*other, *capture,
              fmt::format("are both rank {}, but cannot be joined because they {}", rank, why));
      }
    }
    if (!windows.empty()) {
      warnings.add(Problem::kMergedWindows,
                   fmt::format("{} are rank {}", name_both(*windows.back(), *capture), rank));
    }
    windows.push_back(capture);
  }
  check_same_time(captures);
}

void check_one_run(std::span<Capture* const> captures, Warnings& warnings) {
  const auto world_size = [](const Capture& capture) { return capture.origin.world_size; };
  find_disagreement(captures, world_size, [&](const Capture& a, const Capture& b) {
    clash(a, b,
          fmt::format("are from jobs of {} and of {}", counted(world_size(a).value_or(0), "rank"),
                      counted(world_size(b).value_or(0), "rank")));
  });
  const auto framework = [](const Capture& capture) {
    const std::string_view name = capture.source->surroundings.framework;
    return name.empty() ? std::nullopt : std::optional(name);
  };
  find_disagreement(captures, framework, [&](const Capture& a, const Capture& b) {
    clash(a, b,
          fmt::format("are from different frameworks, {} and {}", framework(a).value_or(""),
                      framework(b).value_or("")));
  });
  const auto platform = [](const Capture& capture) {
    return std::optional<std::string_view>(capture.origin.platform);
  };
  find_disagreement(captures, platform, [&](const Capture& a, const Capture& b) {
    warnings.add(Problem::kMixedRuns, name_both(a, b) + " are from different profilers");
  });
  find_gap(captures, &Capture::time, [&](const Capture& a, const Capture& b, double gap) {
    if (gap > static_cast<double>(kLongestClockSkew))
      warnings.add(Problem::kMixedRuns,
                   name_both(a, b) + " were captured more than a minute apart");
  });
  find_gap(captures, &Capture::steps, [&](const Capture& a, const Capture& b, double /*gap*/) {
    warnings.add(Problem::kMixedRuns, name_both(a, b) + " have no step in common");
  });
}

}  // namespace stepwatch

#include "import/captures.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "base/sort_rows.h"
#include "base/text.h"

namespace stepwatch {
namespace {

/// More than the clocks of one cluster differ, and less than lies between two runs.
constexpr Nanos kLongestClockSkew = 60'000'000'000;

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

/// Why two captures cannot be windows of one process; empty if they can.
std::string_view why_not_windows(const Capture& a, const Capture& b) {
  const std::string& host_a = a.origin.host;
  const std::string& host_b = b.origin.host;
  if (a.steps && b.steps && a.steps->start <= b.steps->end && b.steps->start <= a.steps->end) {
    return "cover the same steps";
  }
  if (a.origin.format != b.origin.format || known_to_differ(a.process, b.process) ||
      (!host_a.empty() && !host_b.empty() && host_a != host_b)) {
    return "come from different processes";
  }
  if (!a.time || !b.time) return {};
  if (a.time == b.time || (a.time->start < b.time->end && b.time->start < a.time->end)) {
    return "cover the same time";
  }
  if (a.steps && b.steps && (a.steps < b.steps) != (a.time < b.time)) {
    return "count their steps against the order of time";
  }
  return {};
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

/// Warns if one rank's `extent` ends more than `slack` before another rank's begins.
void warn_if_apart(std::span<Capture* const> captures, std::optional<Interval> Capture::* extent,
                   Nanos slack, std::string_view how, Warnings& warnings) {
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
  if (whole(late).start > saturating_add(whole(early).end, slack)) {
    warnings.add(Problem::kMixedRuns,
                 fmt::format("{} {}", name_both(*early.second.capture, *late.second.capture), how));
  }
}

}  // namespace

Capture describe_capture(const Source& source, const Profile& profile) {
  Capture capture{.source = &source, .origin = profile.origin, .is_empty = profile.empty()};
  std::optional<ThreadIndex> thread;
  for (const Step& step : profile.steps) {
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
    warnings.add(
        Problem::kRankFromOrder,
        fmt::format("{} is rank {}", capture->source->path.string(), capture->rank.value_or(0)));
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
        clash(*other, *capture, fmt::format("are both rank {}, but {}", rank, why));
      }
    }
    if (!windows.empty()) {
      warnings.add(Problem::kMergedWindows,
                   fmt::format("{} are rank {}", name_both(*windows.back(), *capture), rank));
    }
    windows.push_back(capture);
  }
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
  warn_if_apart(captures, &Capture::time, kLongestClockSkew,
                "were captured more than a minute apart", warnings);
  warn_if_apart(captures, &Capture::steps, 0, "have no step in common", warnings);
}

}  // namespace stepwatch

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/interval_set.h"
#include "base/sort_rows.h"
#include "compat/msprof/recipe.h"
#include "compat/msprof/tabulate.h"

namespace stepwatch::msprof {
namespace {

using AnyTask = Operators::Task;

/// CANN is to blame if it takes this much longer from one launch to the next than PyTorch does.
constexpr Nanos kLateRuntime = 50'000;

struct FreeTime {
  Interval time;
  std::optional<Nanos> framework_idle;
  std::optional<Nanos> runtime_idle;
  std::string reason;
  Rank rank = 0;
};

/// Exactly, and with no more decimals than it needs but one.
std::string microseconds_text(Nanos time) {
  std::string text =
      fmt::format("{}{}.{:03}", time < 0 ? "-" : "", std::abs(time / 1000), std::abs(time % 1000));
  text.resize(std::max(text.find_last_not_of('0') + 1, text.size() - 2));
  return text;
}

/// The tasks are those that lie within `free`, in the order of their starts.
std::string describe_running(const std::vector<const AnyTask*>& tasks, Interval free,
                             const StringPool& names) {
  std::vector<std::pair<std::string_view, int>> counts;
  Nanos longest = 0;
  Nanos now = free.start;
  for (const AnyTask* task : tasks) {
    const std::string_view type = task->type ? names[*task->type] : "unknown";
    const auto known = std::ranges::find(counts, type, [](const auto& one) { return one.first; });
    ++(known != counts.end() ? *known : counts.emplace_back(type, 0)).second;
    longest = std::max(longest, task->device.start - now);
    now = std::max(now, task->device.end);
  }
  sort_rows(counts, std::greater{}, [](const auto& one) { return one.second; });
  std::string text = "Device task running: ";
  for (const auto& [type, count] : counts) text += fmt::format("{} {} tasks, ", count, type);
  return text + fmt::format("max remaining free {} us",
                            microseconds_text(std::max(longest, free.end - now)));
}

void blame_a_layer(const AnyTask* before, const AnyTask* after, FreeTime& free) {
  free.reason = "Skip free analysis due to no pytorch dispatch time.";
  if (before == nullptr || after == nullptr || !before->framework || !after->framework) return;
  const Nanos framework = after->framework->end - before->framework->end;
  free.framework_idle = framework;
  free.reason =
      fmt::format("Idle Pytorch layer: no task dispatched in {} us", microseconds_text(framework));
  if (!before->runtime || !after->runtime) return;
  const Interval first = *before->runtime;
  const Interval second = *after->runtime;
  free.runtime_idle = second.end - first.end;
  if (second.start - first.start <= saturating_add(framework, kLateRuntime)) return;
  const Nanos between = second.start - first.end;
  free.reason = fmt::format("Abnormal CANN layer: long {}node@launch {} us",
                            between > first.length() ? "time between two " : "",
                            microseconds_text(std::max(between, first.length())));
}

FreeTime explain_free(Interval time, const Profile& profile) {
  std::vector<const AnyTask*> inside;
  const AnyTask* before = nullptr;
  const AnyTask* after = nullptr;
  for (const AnyTask& task : profile.operators.tasks) {
    if (time.contains(task.device)) inside.push_back(&task);
    if (task.device.end <= time.start &&
        (before == nullptr || task.device.end > before->device.end))
      before = &task;
    if (task.device.start >= time.end &&
        (after == nullptr || task.device.start < after->device.start))
      after = &task;
  }
  FreeTime free{time};
  if (inside.empty()) {
    blame_a_layer(before, after, free);
  } else {
    sort_rows(inside, {}, [](const AnyTask* task) { return task->device; });
    free.reason = describe_running(inside, time, profile.names);
  }
  return free;
}

/// The longest times in which neither a compute nor a communication operator runs.
std::vector<FreeTime> map_free(const Profile& profile, const Batch&, StepBounds window,
                               const Options& options, Warnings& warnings) {
  std::vector<Interval> times;
  for (const auto& one : profile.operators.compute) times.push_back(one.device);
  for (const auto& one : profile.operators.communication) times.push_back(one.device);
  std::erase_if(times, [&](Interval time) { return !window.includes(time.start); });
  const IntervalSet busy(std::move(times));
  if (busy.pieces().empty()) {
    warnings.add(Problem::kNoRecipeData, "no operators on the device");
    return {};
  }
  std::vector<Interval> gaps =
      busy.gaps_in({busy.pieces().front().start, busy.pieces().back().end});
  const auto shown =
      static_cast<std::ptrdiff_t>(std::min(gaps.size(), options.top_num.value_or(10)));
  std::ranges::partial_sort(gaps, gaps.begin() + shown, {},
                            [](Interval gap) { return std::pair(-gap.length(), gap.start); });
  std::vector<FreeTime> rows;
  for (const Interval gap : std::span(gaps).first(shown))
    rows.push_back(explain_free(gap, profile));
  return rows;
}

Result reduce_free(std::vector<OfRank<std::vector<FreeTime>>> ranks, const Options&, Warnings&) {
  std::vector<FreeTime> rows;
  for (auto& [rank, times] : ranks) {
    for (FreeTime& one : times) rows.emplace_back(std::move(one)).rank = rank;
  }
  if (rows.empty()) return {};
  const auto moment = [](Nanos Interval::* end) {
    return [end](const FreeTime& row) {
      const Nanos time = row.time.*end;
      return time % 1000 == 0 ? std::to_string(time / 1000) : microseconds_text(time);
    };
  };
  const auto in_us = [](auto get) {
    return [get](const FreeTime& row) {
      const std::optional<Nanos> time = std::invoke(get, row);
      return time ? std::optional(static_cast<double>(*time) / 1e3) : std::nullopt;
    };
  };
  const auto length = [](const FreeTime& row) {
    return clamp_time(row.time.end) - clamp_time(row.time.start);
  };
  return {{{own_table("FreeAnalysis", std::move(rows), their_column("rankId", &FreeTime::rank),
                      their_column("startTime(us)", moment(&Interval::start)),
                      their_column("endTime(us)", moment(&Interval::end)),
                      their_column("duration(us)", in_us(length)),
                      their_column("pytorchIdleTime(us)", in_us(&FreeTime::framework_idle)),
                      their_column("cannIdleTime(us)", in_us(&FreeTime::runtime_idle)),
                      their_column("reason", &FreeTime::reason)),
            "free_analysis.csv",
            {"Rank ID", "Start Time(us)", "End Time(us)", "Duration(us)", "Pytorch Idle Time(us)",
             "Cann Idle Time(us)", "Reason"}}}};
}

}  // namespace

Recipe free_analysis() {
  return make_recipe<map_free, reduce_free>(
      "free_analysis", "FreeAnalysis",
      {Part::kComputeOperators, Part::kCommunicationOperators, Part::kAllTasks});
}

}  // namespace stepwatch::msprof

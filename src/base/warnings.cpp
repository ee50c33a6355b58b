#include "base/warnings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "base/numbers.h"

namespace stepwatch {
namespace {

constexpr std::size_t kMostExamples = 3;
constexpr std::size_t kLongestExample = 4096;

struct Description {
  std::string_view code;
  std::string_view explanation;
};

Description describe(Problem problem) {
  using enum Problem;
  switch (problem) {
    case kUnreadableFile:
      return {"unreadable_file", "a file was left out, since it cannot be read"};
    case kCutShort: return {"cut_short", "only part of the file could be read"};
    case kSkippedFile: return {"skipped_file", "a file was not used"};
    case kSupersededFile:
      return {"superseded_file",
              "a rank is in the input more than once, and only one copy is used"};
    case kRankFromOrder:
      return {"rank_from_order",
              "neither a file's metadata nor its name gives a rank, so ranks follow the order of "
              "the files"};
    case kRankConflict: return {"rank_conflict", "a file has more than one rank number"};
    case kMergedWindows:
      return {"merged_windows", "several capture windows of one process are summarised together"};
    case kRenumbered:
      return {"renumbered", "files use the same numbers for different ranks or steps"};
    case kWithoutSteps:
      return {"capture_without_steps",
              "a capture has no steps where others do, so it counts only in the totals by name"};
    case kMixedRuns: return {"mixed_runs", "these files may come from different runs"};
    case kNothingSelected:
      return {"nothing_selected", "something that you asked for is not in the input"};
    case kOtherRuns:
      return {
          "other_runs",
          "the input has several runs or attempts, and only one is read; --run selects another"};
    case kSeveralProcesses:
      return {"several_processes",
              "a process and its children ran steps as one rank, and steps are read only from the "
              "process that has the most"};
    case kUnfinished:
      return {"unfinished_recording",
              "the process is still running or was killed, and is read up to its last event"};
    case kDroppedData:
      return {
          "dropped_data",
          "the oldest data was dropped to keep within --max-size, or to leave room on the disk"};
    case kRecordingFailed:
      return {"recording_failed", "the recorder had to stop before the program did"};
    case kTooManyThreads:
      return {"too_many_threads",
              "calls were not recorded, since more threads made them at once than --max-size has "
              "room for"};
    case kInterruptedRange:
      return {"interrupted_range",
              "ranges are left out, since their domain or the recorder was switched off while they "
              "were open"};
    case kNoDeviceTime:
      return {"no_device_time",
              "marks or ranges with a stream have no device time: the stream was being captured, "
              "had not reached them by the end, or ran out of events, or its driver failed"};
    case kNoAnswer:
      return {"no_answer",
              "processes have not yet confirmed the new level, and will switch to it when they run "
              "again"};
    case kDamagedMetadata:
      return {"damaged_metadata", "text around the events is not valid JSON and was skipped"};
    case kDamagedEvent: return {"damaged_event", "events that are not valid JSON were dropped"};
    case kRepairedEvent:
      return {"repaired_event", "events with unescaped or invalid text were repaired and kept"};
    case kInvalidEvent:
      return {"invalid_event", "events with a missing or impossible time were dropped"};
    case kUnknownName:
      return {"unknown_name", "events whose name is missing are listed as (unnamed)"};
    case kFoldedNames:
      return {"folded_names",
              "there are over 100,000 different names of ranges and marks, so those that differ "
              "only in their numbers are listed as one"};
    case kRepeatedStep:
      return {"repeated_step",
              "a step number occurs more than once in a rank, and only its last step is listed; "
              "number the steps through the epochs to keep them all"};
    case kUnmatchedMark:
      return {"unmatched_mark", "_start or _stop marks have no partner on their thread"};
    case kNegativeDuration:
      return {"negative_duration", "a _stop mark precedes its _start on the device or framework"};
    case kTaskWithoutLaunch:
      return {"task_without_launch",
              "device tasks have no recorded launch, so they belong to no step or range"};
    case kLostTasks:
      return {"lost_tasks",
              "the profiler lost the kernels of some launches, and a step that lacks many kernels "
              "has no device times"};
    case kImpossibleDuration:
      return {"impossible_duration",
              "the recorded times of some kernels overlap later kernels or reach far beyond the "
              "capture, so they were cut where the next kernel begins or the capture ends"};
    case kUnmatchedCollective:
      return {"unmatched_collective",
              "wait is unknown where collectives cannot be matched across ranks"};
    case kMissingMembers:
      return {"missing_members",
              "some members of a collective are not in the input, so wait may be too low"};
    case kHostOnly:
      return {"host_only",
              "collectives ran on a device but only the calls that queue them were captured, so "
              "communication and wait are unknown"};
    case kInconclusive: return {"inconclusive", "the check of --fail-above is not conclusive"};
    case kNoVotes:
      return {"no_votes",
              "slow_rank has no vote to report; it needs an outlier in a group of four ranks or "
              "more, while `stepwatch summary` needs only two ranks"};
    case kUnevenGroup:
      return {"uneven_group",
              "slow_rank takes no votes from a group, since its members ran different operators"};
    case kUnalignedClock:
      return {"unaligned_clock",
              "some ranks share no collective with the first rank, so their clocks could not be "
              "aligned"};
    case kUnlinkedRanges:
      return {"unlinked_ranges",
              "msprof-analyze's mstx_sum fails on a rank none of whose ranges launched a task; "
              "`stepwatch cluster` does not, and --as-range can add some"};
    case kNoRecipeData: return {"no_recipe_data", "the input has no data for this recipe"};
    case kIgnoredAnnotation:
      return {"ignored_annotation",
              "mstx_sum ignores push/pop ranges, plain markers and ranges without a connection "
              "id; `stepwatch summary` includes them"};
    case kOutsideSteps:
      return {"outside_steps",
              "spans outside every step are listed under step 0, or under -1 where there is a real "
              "step 0"};
    case kUnevenRepeats:
      return {"uneven_repeats",
              "ranks repeat a name a different number of times in a step, so rows with the "
              "suffixes _0, _1, ... do not compare like with like"};
    case kSuffixCollision:
      return {
          "suffix_collision",
          "a numbered repeat such as x_0 shares its rows with a range that really has that name"};
  }
  std::abort();
}

bool loses_input(Problem problem) {
  return problem == Problem::kUnreadableFile || problem == Problem::kCutShort;
}

}  // namespace

void Warnings::add(Problem problem, std::string_view example, std::int64_t count) {
  if (count == 0 && !tallies_.contains(problem)) return;
  Tally& tally = tallies_[problem];
  tally.count += count;
  example = example.substr(0, kLongestExample);
  if (example.empty()) return;
  if (!loses_input(problem) && std::ranges::count(tally.examples, example) > 0) return;
  if (loses_input(problem) || tally.examples.size() < kMostExamples) {
    tally.examples.emplace_back(example);
  } else {
    tally.has_more_examples = true;
  }
}

void Warnings::merge(const Warnings& other, std::string_view context) {
  for (const auto& [problem, tally] : other.tallies_) {
    add(problem, tally.examples.empty() ? context : "", tally.count);
    for (const std::string& example : tally.examples) {
      add(problem, context.empty() ? example : fmt::format("{}: {}", context, example), 0);
    }
    tallies_[problem].has_more_examples |= tally.has_more_examples;
  }
}

bool Warnings::is_sound() const {
  return std::ranges::all_of(tallies_, [](const auto& entry) {
    return entry.first <= Problem::kNoVotes && is_count(entry.second.count);
  });
}

bool Warnings::lost_input() const {
  return std::ranges::any_of(tallies_, [](const auto& entry) { return loses_input(entry.first); });
}

std::vector<Warning> Warnings::list() const {
  std::vector<Warning> warnings;
  for (const auto& [problem, tally] : tallies_) {
    const auto [code, explanation] = describe(problem);
    warnings.push_back(
        {code, tally.count,
         fmt::format("{}{}{}{}", explanation, tally.examples.empty() ? "" : ": ",
                     fmt::join(tally.examples, "; "), tally.has_more_examples ? "; ..." : "")});
  }
  return warnings;
}

}  // namespace stepwatch

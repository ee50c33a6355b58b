#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace stepwatch {

/// Everything that can be amiss without ending the run. warnings.cpp gives each its stable code.
enum class Problem : std::uint8_t {
  // Input was lost: exit status 3.
  kUnreadableFile,
  kCutShort,
  // Files and ranks.
  kSkippedFile,
  kSupersededFile,
  kRankFromOrder,
  kRankConflict,
  kMergedWindows,
  kRenumbered,
  kWithoutSteps,
  kMixedRuns,
  kNothingSelected,
  // Recordings.
  kOtherRuns,
  kSeveralProcesses,
  kUnfinished,
  kDroppedData,
  kRecordingFailed,
  kTooManyThreads,
  kInterruptedRange,
  kNoDeviceTime,
  kNoAnswer,
  // Events.
  kDamagedMetadata,
  kDamagedEvent,
  kRepairedEvent,
  kInvalidEvent,
  kUnknownName,
  kFoldedNames,
  kRepeatedStep,
  kUnmatchedMark,
  kNegativeDuration,
  kTaskWithoutLaunch,
  kLostTasks,
  kImpossibleDuration,
  // Waits and comparisons.
  kUnmatchedCollective,
  kMissingMembers,
  kHostOnly,
  kInconclusive,
  // Exports.
  kUnalignedClock,
  kUnlinkedRanges,
  // Habits of msprof-analyze that are kept.
  kNoRecipeData,
  kIgnoredAnnotation,
  kOutsideSteps,
  kUnevenRepeats,
  kSuffixCollision,
  kUnevenGroup,
  kNoVotes,  // The last, as is_sound knows.
};

struct Warning {
  std::string_view code;
  std::int64_t count = 0;
  std::string message;
};

/// Counts problems and keeps the first few examples of each; for lost input, all of them.
class Warnings {
 public:
  void add(Problem problem, std::string_view example = {}, std::int64_t count = 1);

  /// Appends `other`, putting `context` (a file, a rank) before each of its examples.
  void merge(const Warnings& other, std::string_view context = {});

  bool lost_input() const;
  std::vector<Warning> list() const;

  static auto fields(auto& self) { return std::tie(self.tallies_); }
  /// For what came from another process.
  bool is_sound() const;

 private:
  struct Tally {
    std::int64_t count = 0;
    std::vector<std::string> examples;
    bool has_more_examples = false;
  };
  std::map<Problem, Tally> tallies_;
};

}  // namespace stepwatch

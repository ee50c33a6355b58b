#pragma once

#include <optional>
#include <set>
#include <span>
#include <tuple>

#include <cstdint>
#include <utility>
#include <vector>
#include "base/warnings.h"
#include "import/source.h"
#include "model/profile.h"

namespace stepwatch {

/// More than the clocks of one cluster differ, and less than lies between two runs.
constexpr Nanos kLongestClockSkew = 60'000'000'000;

/// The index of a source among those of a run, and that of a capture within it.
using CaptureId = std::pair<std::uint64_t, std::uint32_t>;

/// Who recorded a profile and when: enough to tell two windows of a run from two runs.
struct Capture {
  CaptureId id;
  const Source* source = nullptr;
  Origin origin;
  std::optional<Rank> rank;
  std::optional<std::int64_t> process;
  /// On the host's clock.
  std::optional<Interval> time;
  /// The first and last step number.
  std::optional<Interval> steps;
  bool is_empty = false;
  bool has_tasks = false;
  bool communicates = false;

  /// Whoever receives it knows its id and its source.
  static auto fields(auto& self) {
    return std::tie(self.origin, self.rank, self.process, self.time, self.steps, self.is_empty,
                    self.has_tasks, self.communicates);
  }
};

/// Leaves the id and the rank to the caller.
Capture describe_capture(const Source& source, const Profile& profile);

/// Why two captures cannot be windows of one process; empty if they can.
std::string_view why_not_windows(const Capture& a, const Capture& b);

/// Removes the captures without a rank that cannot be ranks of the job, such as a server's front
/// end.
void drop_bystanders(std::vector<Capture*>& captures, const std::set<Rank>& unread,
                     Warnings& warnings);

/// Gives each capture without a rank the lowest free number, in the order given. Successive
/// windows of one process share theirs. `taken` holds the ranks of files that were not read.
void number_unranked(std::span<Capture* const> captures, std::set<Rank> taken, Warnings& warnings);

/// Throws an Error that names two files if a rank's captures are not successive windows of one
/// process, or if captures that name no rank were not made at the same time.
void check_windows(std::span<Capture* const> captures, Warnings& warnings);

/// Throws an Error that names two files if they cannot be from one run, and warns if they may not.
void check_one_run(std::span<Capture* const> captures, Warnings& warnings);

}  // namespace stepwatch

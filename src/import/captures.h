#pragma once

#include <optional>
#include <set>
#include <span>
#include <tuple>

#include <cstdint>
#include <utility>
#include "base/warnings.h"
#include "import/source.h"
#include "model/profile.h"

namespace stepwatch {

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

  /// Whoever receives it knows its id and its source.
  static auto fields(auto& self) {
    return std::tie(self.origin, self.rank, self.process, self.time, self.steps, self.is_empty);
  }
};

/// Leaves the id and the rank to the caller.
Capture describe_capture(const Source& source, const Profile& profile);

/// Gives each capture without a rank the lowest free number, in the order given. Successive
/// windows of one process share theirs. `taken` holds the ranks of files that were not read.
void number_unranked(std::span<Capture* const> captures, std::set<Rank> taken, Warnings& warnings);

/// Throws an Error that names two files if a rank's captures are not successive windows of one
/// process.
void check_windows(std::span<Capture* const> captures, Warnings& warnings);

/// Throws an Error that names two files if they cannot be from one run, and warns if they may not.
void check_one_run(std::span<Capture* const> captures, Warnings& warnings);

}  // namespace stepwatch

#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "analysis/findings/peers.h"

namespace stepwatch {

/// How the waiting of some ranks was recorded. Where they have no collectives, the user's own
/// ranges with names like `all_reduce` stand in.
class Waiting {
 public:
  Waiting(const Job& job, const Peers& ranks);

  bool is_seen() const { return has_matches_ || !ranges_.empty(); }
  /// Whether it is known when in a step they waited, and not only for how long.
  bool are_times_known() const { return are_times_known_; }
  /// As indices into the job's ranges, in order.
  const std::vector<std::uint32_t>& ranges() const { return ranges_; }

  Nanos in_ranges(const JobRank& rank, std::optional<StepId> step) const;
  /// That, and the communication beside which nothing was computed.
  Nanos in_communication(const JobRank& rank, const StepFigures& step) const;

 private:
  std::vector<std::uint32_t> ranges_;
  bool has_matches_ = false;
  bool are_times_known_ = true;
};

/// In a collective that the profiler lost, the wait would pass for work. So a step says nothing of
/// a rank that has fewer of them there than most of its peers.
class CollectiveCounts {
 public:
  explicit CollectiveCounts(const Peers& peers);

  bool lacks_some(const StepFigures& step) const;

 private:
  /// The lower and the upper median.
  std::map<std::optional<StepId>, std::pair<std::int64_t, std::int64_t>> usual_;
};

}  // namespace stepwatch

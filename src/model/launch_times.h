#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/interval_set.h"
#include "model/step_index.h"

namespace stepwatch {

/// Finds the thread on whose behalf an autograd thread works.
class StepThreads {
 public:
  StepThreads(const Profile& profile, const StepIndex& steps);

  std::optional<ThreadIndex> served_by(const LaunchSite& launch);

 private:
  const Profile* profile_;
  const StepIndex* steps_;
  std::map<std::optional<std::int64_t>, std::optional<ThreadIndex>> usual_;  // By process.
};

/// Answers how long a stretch of one thread spent in the calls that launch tasks.
class LaunchTimes {
 public:
  LaunchTimes(const Profile& profile, std::span<const Launch> launches);

  /// Includes the calls of autograd threads on the thread's behalf.
  Nanos time_in(ThreadIndex thread, Interval host) const { return threads_[thread].overlap(host); }

 private:
  std::vector<IntervalSet> threads_;
};

}  // namespace stepwatch

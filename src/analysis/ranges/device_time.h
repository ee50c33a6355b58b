#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/profile.h"
#include "model/step_index.h"

namespace stepwatch {

struct DeviceTime {
  /// From the first start to the last end.
  Interval extent;
  /// The length of the union.
  Nanos busy = 0;
};

/// Answers how long the device worked on what a stretch of one thread launched.
class LaunchedTasks {
 public:
  /// Tasks of the kind `without` are left out.
  LaunchedTasks(const Profile& profile, const StepIndex& steps,
                std::optional<TaskKind> without = std::nullopt);

  /// Empty if nothing was launched. Includes what autograd threads launched on the thread's behalf.
  std::optional<DeviceTime> launched_in(ThreadIndex thread, Interval host);

 private:
  struct Entry {
    Nanos launched = 0;
    Interval device;
    // Running totals that include this entry. Where no task between two entries starts before the
    // one before it ends, as on a single stream, their busy time is a difference of totals.
    std::uint64_t duration_so_far = 0;
    std::uint32_t overlaps_so_far = 0;
  };

  std::vector<std::vector<Entry>> threads_;
  std::vector<Interval> scratch_;
};

}  // namespace stepwatch

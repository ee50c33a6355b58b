#pragma once

#include <vector>

#include "analysis/watch/monitor.h"
#include "sim/scenario.h"

namespace stepwatch::sim {

/// Shows a job to a Monitor a window at a time, as `watch` would. One scenario after another make
/// up a job that is too long to simulate at once.
class Watching {
 public:
  /// Its steps follow those so far. If there are any, its first window only stands in for them.
  void add(const Scenario& scenario);

  /// Each has the last step of the window that gave it.
  const std::vector<Alert>& alerts() const { return alerts_; }
  const Monitor& monitor() const { return monitor_; }
  StepId steps() const { return steps_; }

 private:
  Monitor monitor_;
  std::vector<Alert> alerts_;
  StepId steps_ = 0;
};

}  // namespace stepwatch::sim

#pragma once

#include <map>
#include <optional>

#include "analysis/findings/verdict.h"
#include "analysis/watch/window.h"

namespace stepwatch {

/// Holds a job's latest steps against its quickest stretch so far. A window alone would take a
/// slowdown for normal once it is older than the window, and would never see a gradual one.
class OwnPast {
 public:
  /// A `slowdown`, or a `slow_rank` that has no peer to be compared with. Empty if the steps are no
  /// longer than they were, or if the window's verdict says why they are.
  std::optional<Finding> examine(const Window& window, const Verdict& verdict);

 private:
  struct Stretch {
    double length = 0;
    double deviation = 0;
    std::size_t steps = 0;
    std::map<Rank, double> work;

    /// What its true length is hardly above.
    double upper_bound() const;
    /// A longer step is no noise.
    double bar() const;
  };

  void remember(const Window& window);
  static void attribute(const Window& window, const Verdict& verdict, const Stretch& past,
                        Finding& finding);

  std::optional<Stretch> quickest_;
  /// While the job is slower.
  std::optional<StepId> onset_;
  std::optional<Culprit> culprit_;
  bool is_reported_ = false;
};

}  // namespace stepwatch

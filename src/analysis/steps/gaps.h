#pragma once

#include <span>
#include <vector>

#include "analysis/steps/step_figures.h"
#include "model/profile.h"

namespace stepwatch {

/// Finds the long stretches in which a device runs nothing, and no range says what the host did.
/// The host may be late there, or the rank may wait for another in a way that was not recorded.
class Gaps {
 public:
  Gaps(const Profile& profile, std::span<const StepFigures> steps);

  /// A range that is little more than a gap explains it.
  void explain(std::span<const Range> ranges);

  /// Those that are left, in order and by the host's clock.
  std::vector<Interval> finish() const;
  /// The length of those in which the next task had been launched. The host is not late there.
  Nanos held() const;

 private:
  const Profile* profile_;
  std::vector<Interval> gaps_;
  std::vector<bool> is_explained_;
};

}  // namespace stepwatch

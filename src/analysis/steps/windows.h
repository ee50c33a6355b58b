#pragma once

#include <map>
#include <optional>

#include "model/step_index.h"

namespace stepwatch {

/// The time that a step takes up, on the host and the device together. It ends when the host is
/// through and the last task that the step launched has finished. It begins with the step, or where
/// the window before it ends if that is later. So windows never overlap, even if the host runs
/// ahead.
struct StepWindow {
  Interval host;
  Interval time;
  /// Since the window of the step before.
  Nanos gap = 0;
};

using StepWindows = std::map<std::optional<StepId>, StepWindow>;

/// Of the steps that finished. A profile without steps has one window, without a number.
StepWindows find_windows(const Profile& profile, const StepIndex& steps);

}  // namespace stepwatch

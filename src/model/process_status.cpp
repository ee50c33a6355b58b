#include "model/process_status.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace stepwatch {

std::optional<bool> is_alive(ProcessState state) {
  using enum ProcessState;
  if (state == kFailed || state == kStopped || state == kDumped) return std::nullopt;
  return state != kDead && state != kExited;
}

const ProcessStatus::Range* ProcessStatus::innermost_range() const {
  const std::int64_t leading_thread = step_thread.value_or(process);
  const Range* innermost = nullptr;
  const auto distance = [&](const Range& range) {
    return std::pair(range.thread != leading_thread, range.open_for);
  };
  for (const Range& range : open_ranges) {
    if (innermost == nullptr || distance(range) <= distance(*innermost)) innermost = &range;
  }
  return innermost;
}

/// Of the processes that run steps, or else of all, the eldest that lives or else the last to end,
/// since helpers come and go within the state of their parent.
const ProcessStatus& principal_of(std::span<const ProcessStatus> processes) {
  return *std::ranges::max_element(processes, {}, [](const ProcessStatus& one) {
    const bool lives = is_alive(one.state) == true;
    return std::tuple(one.step_thread.has_value(), lives, lives ? -one.started : -one.silent_for);
  });
}

}  // namespace stepwatch

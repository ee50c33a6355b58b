#include "import/recording/process_state.h"

#include <chrono>

#include "base/error.h"

namespace stepwatch::recording {
namespace {

/// Heartbeats come every second. From another host they come late, and by another clock.
constexpr Nanos kLongestLocalSilence = 3'000'000'000;
constexpr Nanos kLongestRemoteSilence = 15'000'000'000;

bool is_of_this_boot(const ProcessFile& file) {
  const std::string boot = text_of(file.identity().boot);
  try {
    return !boot.empty() &&
           read_start(Path("/proc/sys/kernel/random/boot_id"), 64).starts_with(boot);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Nanos wall_time() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

ProcessState find_state(const ProcessFile& file, bool is_locked, Nanos silence) {
  switch (file.progress().state) {
    case State::kStopped: return ProcessState::kStopped;
    case State::kFailed: return ProcessState::kFailed;
    case State::kExited: return is_locked ? ProcessState::kExiting : ProcessState::kExited;
    default: break;
  }
  if (is_locked)
    return silence > kLongestLocalSilence ? ProcessState::kSuspended : ProcessState::kRunning;
  if (file.identity().is_mirror == 0 && is_of_this_boot(file)) return ProcessState::kDead;
  return silence > kLongestRemoteSilence ? ProcessState::kDead : ProcessState::kRunning;
}

}  // namespace stepwatch::recording

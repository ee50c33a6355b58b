#include "import/recording/life.h"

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
    return !boot.empty() && read_start("/proc/sys/kernel/random/boot_id", 64).starts_with(boot);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Nanos wall_time() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

Life find_life(const ProcessFile& file, bool is_locked, Nanos silence) {
  switch (file.progress().state) {
    case State::kStopped: return Life::kStopped;
    case State::kFailed: return Life::kFailed;
    case State::kExited: return is_locked ? Life::kExiting : Life::kExited;
    default: break;
  }
  if (is_locked) return silence > kLongestLocalSilence ? Life::kSuspended : Life::kRunning;
  if (file.identity().is_mirror == 0 && is_of_this_boot(file)) return Life::kDead;
  return silence > kLongestRemoteSilence ? Life::kDead : Life::kRunning;
}

}  // namespace stepwatch::recording

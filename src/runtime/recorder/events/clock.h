#pragma once

#include <cstdint>
#include <ctime>

#include "format/recording.h"
#include "runtime/recorder/levels/activity.h"

namespace stepwatch::recorder {

using recording::Ticks;

inline std::int64_t read_clock(clockid_t clock) noexcept {
  timespec time = {};
  ::clock_gettime(clock, &time);
  return std::int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

inline Ticks read_cycle_counter() noexcept {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  Ticks count = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(count));
  return count;
#else
  return read_clock(CLOCK_MONOTONIC);
#endif
}

inline Ticks now() noexcept {
  if (activity::has(activity::kCycleCounter)) [[likely]] {
    return read_cycle_counter();
  }
  return read_clock(CLOCK_MONOTONIC);
}

/// Settles, once for the process, on the cycle counter or else the monotonic clock.
/// Needs the control mutex.
void choose_clock();

recording::Anchor take_anchor() noexcept;

}  // namespace stepwatch::recorder

#pragma once

#include <atomic>

#include "format/control.h"
#include "format/recording.h"

/// One word that tells every entry point whether it has anything to do.
namespace stepwatch::recorder::activity {

/// The process records, at whichever level.
constexpr unsigned kRecording = 1U << 0;
/// Marks, ranges and memory are to be recorded.
constexpr unsigned kRanges = 1U << 1;
/// The clock is the cycle counter.
constexpr unsigned kCycleCounter = 1U << 2;
/// Another tool may want our annotations.
constexpr unsigned kTools = 1U << 3;
/// This library is a later copy, and hands every call to the first.
constexpr unsigned kLaterCopy = 1U << 4;
// The level is at least ranges, l0 or l1.
constexpr unsigned kOn = 1U << 5;
constexpr unsigned kLaunches = 1U << 6;
constexpr unsigned kDetails = 1U << 7;
/// The level is to change with the steps.
constexpr unsigned kCountsSteps = 1U << 8;
/// Ascend's profiler is running.
constexpr unsigned kProfiler = 1U << 9;
/// No launch has been timed yet. The first looks for that profiler, which is loaded by then.
constexpr unsigned kFirstLaunch = 1U << 10;

inline constinit std::atomic<unsigned> bits = kFirstLaunch;
inline constinit std::atomic<recording::Ticks> launches_began = 0;

inline bool has(unsigned any_of) noexcept {
  return (bits.load(std::memory_order_relaxed) & any_of) != 0;
}

// Whether there is nothing to do for a mark or range, for a step, and for a launch.
inline bool is_idle() noexcept { return !has(kRanges | kTools | kLaterCopy); }
inline bool ignores_steps() noexcept { return !has(kRecording | kTools | kLaterCopy); }
inline bool ignores_launches() noexcept { return !has(kLaunches | kFirstLaunch | kLaterCopy); }

/// Whether an event needs nothing but a lane and the cycle counter.
inline bool is_plain() noexcept {
  return (bits.load(std::memory_order_relaxed) & (kCycleCounter | kTools | kLaterCopy)) ==
         kCycleCounter;
}

inline control::Level level() noexcept {
  const unsigned levels = bits.load(std::memory_order_relaxed) & (kOn | kLaunches | kDetails);
  return static_cast<control::Level>(std::popcount(levels));
}

/// When the level last rose to l0 or above.
inline recording::Ticks launches_since() noexcept {
  return launches_began.load(std::memory_order_relaxed);
}

// These need the control mutex, and keep `stepwatch_active` in step.
void set(unsigned mask, bool value) noexcept;
void set_level(control::Level level, recording::Ticks now) noexcept;

}  // namespace stepwatch::recorder::activity

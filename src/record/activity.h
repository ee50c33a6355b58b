#pragma once

#include <atomic>

/// One word that tells every entry point whether it has anything to do.
namespace stepwatch::record::activity {

/// The process records.
constexpr unsigned kRecording = 1U << 0;
/// Its clock is the cycle counter.
constexpr unsigned kCycleCounter = 1U << 1;
/// Another tool may want our annotations.
constexpr unsigned kTools = 1U << 2;
/// This library is a later copy, and hands every call to the first.
constexpr unsigned kLaterCopy = 1U << 3;

inline constinit std::atomic<unsigned> bits = 0;

inline bool has(unsigned any_of) noexcept {
  return (bits.load(std::memory_order_relaxed) & any_of) != 0;
}

inline bool is_idle() noexcept { return !has(kRecording | kTools | kLaterCopy); }

/// Whether an event needs nothing but a lane and the cycle counter.
inline bool is_plain() noexcept {
  return (bits.load(std::memory_order_relaxed) & (kCycleCounter | kTools | kLaterCopy)) ==
         kCycleCounter;
}

/// Sets or clears the bits in `mask`, and keeps `stepwatch_active` in step. Needs the control
/// mutex.
void set(unsigned mask, bool value) noexcept;

}  // namespace stepwatch::record::activity

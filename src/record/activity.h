#pragma once

#include <atomic>

/// One word that tells every entry point whether it has anything to do.
namespace stepwatch::record::activity {

/// The process records.
constexpr unsigned kRecording = 1U << 0;
/// Another tool may want our annotations.
constexpr unsigned kTools = 1U << 1;
/// This library is a later copy, and hands every call to the first.
constexpr unsigned kLaterCopy = 1U << 2;

inline constinit std::atomic<unsigned> bits = 0;

inline unsigned get() noexcept { return bits.load(std::memory_order_relaxed); }

/// Changes the bits in `mask` to those in `value`.
inline void set(unsigned mask, unsigned value) noexcept {
  unsigned old = get();
  while (!bits.compare_exchange_weak(old, (old & ~mask) | value)) {
  }
}

}  // namespace stepwatch::record::activity

#pragma once

#include <atomic>
#include <cstddef>

#include "runtime/recorder/lane.h"
#include "stepwatch/stepwatch.h"

/// Times marks and ranges on device streams. A marker goes onto the stream at once, and a thread
/// of ours writes its time into the recording when the device has passed it.
namespace stepwatch::record::device {

/// For the lane's next event. False, and counted as lost, if there can be no marker.
bool put_marker(Lane& lane, stepwatch_stream stream) noexcept;

// A start/end range may end on any thread, so its stream is kept here.

inline constinit std::atomic<std::size_t> open_range_count = 0;
inline bool has_open_ranges() noexcept {
  return open_range_count.load(std::memory_order_relaxed) > 0;
}
void remember_stream(RangeId range, stepwatch_stream stream) noexcept;
/// Does nothing for a range without a stream.
void put_end_marker(Lane& lane, RangeId range) noexcept;

/// Returns its number, or 0.
std::int32_t add_driver(const stepwatch_clock& clock) noexcept;
void remove_driver(std::int32_t driver) noexcept;

/// Writes the times that are known by now. It does not wait for the device.
void flush() noexcept;

/// A forked child cannot use its parent's events.
void forget_after_fork() noexcept;

}  // namespace stepwatch::record::device

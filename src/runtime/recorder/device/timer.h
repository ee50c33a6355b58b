// Device clocks tell when an accelerator passed a mark or an end of a range. The host's time says
// only when the work was queued.
//
// They assume that a stream runs its work in order, and that a driver can tell only the time
// between two events of one stream. A device may hang, so no call waits for it. Vendors' libraries
// are loaded at run time, and the job may not have them.
//
// The annotating thread takes an event from a bounded pool, puts it on the stream, and writes a
// numbered marker into its lane. A thread of ours polls the events. When the device has passed one,
// that thread measures it from an earlier event of the stream, the anchor, and writes the time
// under the marker's number. A marker that cannot be put or read is counted as lost, and its range
// keeps its host time. `StreamClocks` does this for one `Driver`; driver.h says how to add one.
#pragma once

#include <atomic>
#include <cstddef>

#include "runtime/recorder/events/lane.h"
#include "stepwatch/stepwatch.h"

namespace stepwatch::recorder::device {

/// For a record that has a member for it. 0, and counted as lost, if there can be no marker.
recording::MarkerId make_marker(Lane& lane, stepwatch_stream stream) noexcept;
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

}  // namespace stepwatch::recorder::device

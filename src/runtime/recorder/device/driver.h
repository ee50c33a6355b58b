// To add a driver, implement `Driver` in a file of this folder, over a `Library` (host/library.h),
// and declare its loader below; opencl.cpp is the shortest. Give it the next value of
// `stepwatch_driver` in stepwatch.h, and list the loader in that place of `kLoaders` in timer.cpp.
// Name it in `Stream` (stepwatch.hpp), in python/stepwatch/_streams.py and in the `doctor` command.
// Test it on a stand-in over tests/programs/fake_device.h. A driver that lives outside this project
// can use `stepwatch_driver_add` instead.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "stepwatch/stepwatch.h"

namespace stepwatch::recorder::device {

using Context = void*;
using Stream = void*;
using Event = void*;

enum class Progress : std::uint8_t { kPending, kDone, kFailed };

/// The clock of one kind of device. No call waits for the device.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  /// How many events may exist at once in one context.
  virtual std::size_t most_events() const = 0;
  /// Whether an event that has been read can be recorded again.
  virtual bool reuses_events() const { return true; }

  // On the annotating thread, whose state in the driver they leave as it was.

  /// What the stream's events belong to. Empty if it can take no marker now: one that is being
  /// captured into a graph would replay the marker, and cannot be asked about it.
  virtual std::optional<Context> context_of(Stream stream) = 0;
  /// Puts `event` on the stream. It is one that has been read, or null to have one made.
  virtual bool record(Context context, Stream stream, Event& event) = 0;

  // On the polling thread, after `enter`.

  virtual void enter(Context context) = 0;
  virtual Progress poll(Event event) = 0;
  /// In nanoseconds, between two events of one stream that are done.
  virtual std::optional<std::int64_t> elapsed(Event from, Event to) = 0;
  virtual void destroy(Event event) = 0;
};

// These throw std::runtime_error if the vendor's library is missing or too old.
std::unique_ptr<Driver> load_cuda();
std::unique_ptr<Driver> load_acl();
std::unique_ptr<Driver> load_opencl();

std::unique_ptr<Driver> adapt(const stepwatch_clock& clock);

/// For drivers that count in floats of milliseconds, and return 0 for success.
inline std::optional<std::int64_t> ask_milliseconds(int (*elapsed)(float*, Event, Event),
                                                    Event from, Event to) {
  constexpr float kCenturies = 1e12F;
  float milliseconds = 0;
  if (elapsed(&milliseconds, from, to) != 0 || std::isnan(milliseconds) ||
      std::abs(milliseconds) > kCenturies) {
    return std::nullopt;
  }
  return std::llround(double{milliseconds} * 1e6);
}

}  // namespace stepwatch::recorder::device

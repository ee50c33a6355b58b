#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "format/recording.h"
#include "runtime/recorder/device/driver.h"

namespace stepwatch::recorder::device {

/// Markers on the streams of one driver, from the annotating threads to the polling one. No lock
/// is held over a call into the driver.
class StreamClocks {
 public:
  struct PollResult {
    std::vector<recording::DeviceTimeRecord> times;
    /// The last of those on each stream.
    std::vector<recording::PollRecord> latest;
    std::uint64_t lost = 0;
    bool has_pending = false;
  };

  explicit StreamClocks(std::unique_ptr<Driver> driver) : driver_(std::move(driver)) {}

  /// False if the stream takes no marker now, or the pool is used up.
  bool put(Stream stream, recording::MarkerId id);

  /// Reads the markers that the device has passed. For one thread only.
  void poll(PollResult& result);

 private:
  /// One handle, such as the null stream, can mean a stream in each context.
  using Key = std::pair<Context, Stream>;

  struct Marker {
    Key key;
    recording::MarkerId id;
    Event event;
  };

  struct Pool {
    std::vector<Event> spare;
    /// Those that exist, or are being made.
    std::size_t size = 0;
  };

  /// A driver tells only the time between two events, so each is measured from an anchor.
  struct StreamState {
    std::deque<Marker> pending;
    Event anchor = nullptr;
    std::int64_t anchor_time = 0;
    std::uint64_t number = 0;
    std::uint64_t last_poll_used = 0;
  };

  void read(StreamState& timeline, const Marker& marker, PollResult& result);
  /// `is_sound` is false for an event with which something went wrong.
  void release(Context context, Event event, bool is_sound);
  void forget_idle_streams();

  std::unique_ptr<Driver> driver_;
  std::mutex mutex_;
  std::map<Context, Pool> pools_;
  std::vector<Marker> arrivals_;
  /// Those that could not be recorded, for the polling thread to destroy.
  std::vector<std::pair<Context, Event>> failed_;

  std::map<Key, StreamState> timelines_;
  std::uint64_t polls_ = 0;
};

}  // namespace stepwatch::recorder::device

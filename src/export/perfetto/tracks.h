#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "export/perfetto/event_stream.h"
#include "export/perfetto/lanes.h"
#include "model/profile.h"

namespace stepwatch {

/// The tracks of one profile after another. Each is described when it is first used.
class Tracks {
 public:
  /// In the order in which a viewer shows them.
  enum class Kind : std::uint8_t {
    kSteps,
    kThread,
    kUnended,
    kCollectives,
    kBlocking,
    kWaits,
    kStream,
    kCommunication
  };

  struct Key {
    Kind kind = Kind::kThread;
    /// A stream for the last two kinds, and else a thread. -1 if it is unknown.
    std::int64_t owner = -1;

    friend auto operator<=>(const Key&, const Key&) = default;
  };

  explicit Tracks(EventStream& events) : events_(&events) {}

  /// The capture windows of a rank share their tracks.
  void begin(const Profile& profile, Rank rank);

  std::int64_t for_span(Key key, Interval time);
  std::int64_t for_instant(Key key) { return id_of(key, tracks_[key], 0); }

 private:
  struct Track {
    Lanes lanes;
    /// By lane.
    std::vector<std::int64_t> ids;
  };

  std::int64_t id_of(Key key, Track& track, std::size_t lane);
  std::int64_t describe(Key key, std::size_t lane);
  std::string name_of(Key key) const;

  EventStream* events_;
  const Profile* profile_ = nullptr;
  Rank rank_ = 0;
  std::map<Key, Track> tracks_;
  /// By the track's name and process. Two threads of one profile never share an id.
  std::map<std::pair<std::string, std::int64_t>, std::int64_t> ids_of_rank_;
  /// Viewers take a thread whose id is that of its process, the rank, for the main one.
  std::int64_t last_id_ = 1'000'000;
};

}  // namespace stepwatch

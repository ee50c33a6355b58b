#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "record/chore.h"
#include "record/lane.h"
#include "record/settings.h"

namespace stepwatch::record {

/// Who this process is in its job.
struct Membership {
  std::optional<std::int64_t> rank;
  std::optional<std::int64_t> world_size;
};

/// One recording of one process. It lives until the last thread that wrote to it lets go, so no
/// thread's memory is ever unmapped under it. All but `flush` needs the control mutex.
class Session {
 public:
  struct Hooks {
    /// Called from any thread if no more can be written.
    std::function<void(const Session&, const std::system_error&)> on_failure;
    /// Called often, on a thread of its own.
    std::function<void(const Session&)> poll;
  };

  /// Throws std::system_error.
  static std::shared_ptr<Session> open(const Settings& settings, const Membership& membership,
                                       Hooks hooks);

  recording::Progress& progress() const { return storage_->header().progress; }
  bool is_mirrored() const { return storage_->header().identity.is_mirror != 0; }
  void describe(const Membership& membership) const;

  /// Null if there are too many threads.
  Lane* take_lane();
  void give_back(Lane& lane);

  /// Says in the file that the level has gone off, and returns when.
  Ticks pause();

  /// Says in the file how it ended, unless it has. Threads may still write afterwards.
  void conclude(recording::State state, int code);
  /// Concludes, and lets the background threads end.
  void close(recording::State state, int code);
  /// Waits a little for a mirror to catch up.
  void flush();
  /// In a forked child.
  void disown();

 private:
  void start_chores(const std::shared_ptr<Session>& self, const std::string& mirror_path,
                    std::function<void(const Session&)> poll);

  std::unique_ptr<Storage> storage_;
  /// Holds a lock for as long as the process lives and records, which tells `status` so.
  OwnFile life_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<Lane*> idle_lanes_;
  std::optional<Chore> heartbeat_;
  std::optional<Chore> polling_;
  std::optional<Chore> mirroring_;
};

}  // namespace stepwatch::record

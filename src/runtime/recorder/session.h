#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "runtime/recorder/events/lane.h"
#include "runtime/recorder/host/periodic_thread.h"
#include "runtime/recorder/rank_info.h"
#include "runtime/recorder/settings.h"
#include "runtime/recorder/storage/disk_quota.h"
#include "runtime/recorder/storage/mirror.h"

namespace stepwatch::recorder {

/// One recording of one process. It lives until the last thread that wrote to it lets go, so no
/// thread's memory is ever unmapped under it. All but `check`, `position_of` and `flush` need the
/// control mutex.
class Session {
 public:
  struct Hooks {
    /// Called from any thread if no more can be written.
    std::function<void(const Session&, const std::system_error&)> on_failure;
    /// Called often, on a thread of its own.
    std::function<void(const Session&)> poll;
  };

  /// Throws std::system_error, or QuotaExceeded.
  static std::shared_ptr<Session> open(const Settings& settings, const RankInfo& rank_info,
                                       Hooks hooks);

  recording::Progress& progress() const { return storage_->header().progress; }
  recording::Header& header() const { return storage_->header(); }
  /// A number that changes whenever the lane is written to.
  std::uint64_t position_of(std::uint32_t lane) const;
  bool is_mirrored() const { return is_mirrored_; }
  void describe(const RankInfo& rank_info);
  /// At the first step.
  void note_steps();
  /// Fails if the file has been cut.
  void check() const { storage_->check_blocks(); }

  /// Null if there are too many threads.
  Lane* take_lane();
  void give_back(Lane& lane);

  /// Says in the file that the level has gone off, and returns when.
  Ticks pause();

  /// Says in the file how it ended, unless it has. Threads may still write afterwards.
  void conclude(recording::State state, int code);
  /// Concludes, and lets the background threads end.
  void close(recording::State state, int code);
  /// Waits, up to `limit`, for the mirror of a recording that has concluded to catch up.
  void flush(PeriodicThread::Pause limit);
  /// In a forked child.
  void disown();

 private:
  PrivateFile create_original(const recording::Header& header);
  Disks disks();
  void note_space_of_copy();
  void beat();
  void copy_to(Mirror& mirror);
  void start_threads(const std::shared_ptr<Session>& self,
                     std::function<void(const Session&)> poll);
  /// Once no finisher is needed, or there is none any more.
  void leave_finisher();

  std::string path_;
  bool is_mirrored_ = false;
  /// Of a mirror's local file, if it has a name for a finisher to find it by.
  std::string original_path_;
  /// As the thread that copies last saw it. The total is 0 if it is unknown.
  std::atomic<std::uint64_t> free_for_copy_ = 0;
  std::atomic<std::uint64_t> total_for_copy_ = 0;
  std::atomic<bool> wants_space_ = false;
  std::unique_ptr<DiskQuota> quota_;
  std::unique_ptr<Storage> storage_;
  /// Holds a lock for as long as the process lives and records, which tells `status` or a finisher.
  PrivateFile liveness_lock_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<Lane*> idle_lanes_;
  std::optional<PeriodicThread> heartbeat_;
  std::optional<PeriodicThread> polling_;
  std::optional<PeriodicThread> mirroring_;
};

}  // namespace stepwatch::recorder

#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

#include "base/machine.h"
#include "runtime/recorder/rank_info.h"
#include "runtime/recorder/settings.h"
#include "runtime/recorder/storage/shared_file_table.h"

namespace stepwatch::recorder {

/// A rank's live processes have taken all of its size, so another cannot record.
class QuotaExceeded : public std::runtime_error {
 public:
  explicit QuotaExceeded(bool is_first);
  /// Whether it is the first of the rank's processes to lose its recording.
  bool is_first;
};

/// The disks that a recording takes room on. Each is empty where it is unknown or not in use.
struct Disks {
  /// That of the mapped file.
  std::optional<DiskSpace> local;
  /// That of a mirror, to which all ranks of the job write.
  std::optional<DiskSpace> shared;
};

/// One file's part of what a rank may keep on disk. The rank's files together stay within the
/// greatest size, and leave most of the disk's free space to the job. To make room, the files of
/// helpers that have ended are removed, oldest first.
class DiskQuota {
 public:
  /// A file's header and first chunk.
  static constexpr std::uint64_t kFirstBlocks = 2;

  /// Takes the first blocks. Throws QuotaExceeded, or std::system_error.
  DiskQuota(const Settings& settings, const RankInfo& rank_info, const std::string& path,
            const Disks& disks);
  DiskQuota(const DiskQuota&) = delete;
  DiskQuota& operator=(const DiskQuota&) = delete;
  ~DiskQuota() { end(); }

  /// Returns whether the file may have one more block.
  bool grow(const Disks& disks);

  /// For a process that has learned its rank.
  void move_to(const RankInfo& rank_info);
  void note_steps();

  // As in SharedFileTable::Entry.
  pid_t parent() const { return is_ours() ? entry_->parent.load() : 0; }
  std::uint64_t dropped() const { return is_ours() ? entry_->dropped.load() : 0; }
  pid_t finisher() const { return is_ours() ? entry_->finisher.load() : 0; }
  void set_finisher(pid_t finisher);
  /// Returns whether a finisher can learn all that it needs.
  bool note_original(const std::string& path);

  /// Removes the files that have given way. For a mirror, this is left to the thread that copies.
  void remove_dropped() const;

  /// From here on, the file may give way to others.
  void end() noexcept;

 private:
  /// What this host's ranks may count on.
  struct Room {
    std::uint64_t free = 0;
    /// Whether the whole disk has its last part free.
    bool has_reserve = false;
  };
  /// kKind is the part of the size that helpers, or the other processes, may take.
  enum class Limit : std::uint8_t { kNone, kKind, kSize, kDisk };

  /// An entry that has ended may be another's by now.
  bool is_ours() const { return entry_->serial == serial_; }
  bool is_live() const { return is_ours() && entry_->state == SharedFileTable::State::kLive; }
  bool is_sibling(const SharedFileTable::Entry& other) const { return other.rank_key == rank_key_; }

  std::uint64_t count_live_ranks() const;
  /// On the fuller disk.
  std::optional<Room> room_on(const Disks& disks) const;
  bool leaves_enough(Room room, std::uint64_t rank_blocks,
                     std::uint64_t blocks_of_ended_ranks) const;
  Limit take(std::uint64_t blocks, std::optional<Room> room);
  Limit find_limit(std::optional<Room> room) const;
  /// Returns how many blocks that has freed.
  std::uint64_t drop_oldest(Limit limit);
  [[noreturn]] void refuse(Limit limit);

  SharedFileTable* table_;
  SharedFileTable::Entry* entry_;
  std::uint64_t serial_;
  std::string folder_;
  bool is_mirrored_;
  std::uint64_t job_key_;
  std::uint64_t most_blocks_;
  std::atomic<std::uint64_t> rank_key_ = 0;
  /// How many ranks write to the disk from any host, if it is shared.
  std::atomic<std::uint64_t> sharing_ranks_ = 1;
  std::atomic<bool> has_warned_ = false;
};

}  // namespace stepwatch::recorder

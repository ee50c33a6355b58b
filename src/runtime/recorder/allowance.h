#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

#include "base/machine.h"
#include "runtime/recorder/ledger.h"
#include "runtime/recorder/membership.h"
#include "runtime/recorder/settings.h"

namespace stepwatch::record {

/// A rank's live processes have taken all of its size, so another cannot record.
class NoRoom : public std::runtime_error {
 public:
  explicit NoRoom(bool is_first);
  /// Whether it is the first of the rank's processes to lose its recording.
  bool is_first;
};

/// One file's part of what a rank may keep on disk. The rank's files together stay within the
/// greatest size, and leave most of the disk's free space to the job. To make room, the files of
/// helpers that have ended are removed, oldest first.
class Allowance {
 public:
  /// A file's header and first chunk.
  static constexpr std::uint64_t kFirstBlocks = 2;

  /// Takes the first blocks, on a disk with `space`. Throws NoRoom, or std::system_error.
  Allowance(const Settings& settings, const Membership& membership, const std::string& path,
            std::optional<DiskSpace> space);
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
  ~Allowance() { end(); }

  /// Returns whether the file may have one more block.
  bool grow(std::optional<DiskSpace> space);

  /// What this host's ranks may count on of a disk that all ranks of the job write to.
  DiskSpace part_of_this_host(DiskSpace shared) const;

  /// For a process that has learned its rank.
  void move_to(const Membership& membership);
  void note_steps();

  // As in Ledger::Entry.
  pid_t parent() const { return is_ours() ? entry_->parent.load() : 0; }
  std::uint64_t dropped() const { return is_ours() ? entry_->dropped.load() : 0; }
  pid_t keeper() const { return is_ours() ? entry_->keeper.load() : 0; }
  void set_keeper(pid_t keeper);
  /// Returns whether a keeper can learn all that it needs.
  bool note_original(const std::string& path);

  /// Removes the files that have given way. For a mirror, this is left to the thread that copies.
  void remove_dropped() const;

  /// From here on, the file may give way to others.
  void end() noexcept;

 private:
  enum class Limit : std::uint8_t { kNone, kShare, kSize, kDisk };

  /// An entry that has ended may be another's by now.
  bool is_ours() const { return entry_->serial == serial_; }
  bool is_live() const { return is_ours() && entry_->state == Ledger::State::kLive; }
  bool is_sibling(const Ledger::Entry& other) const { return other.rank_key == rank_key_; }

  std::uint64_t count_live_ranks() const;
  Limit take(std::uint64_t blocks, std::optional<DiskSpace> space);
  Limit find_limit(std::optional<DiskSpace> space) const;
  /// Returns how many blocks that has freed.
  std::uint64_t drop_oldest(Limit limit);
  [[noreturn]] void refuse(Limit limit);

  Ledger* ledger_;
  Ledger::Entry* entry_;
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

}  // namespace stepwatch::record

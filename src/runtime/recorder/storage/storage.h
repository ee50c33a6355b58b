// Storage gives the lanes mapped memory whose contents reach the disk even if the process is
// killed, and keeps a job's recordings from filling that disk.
//
// It assumes that the disk can fill up, that anyone can truncate the file, and that any process of
// the job can be killed or stopped at any moment. It maps only local file systems on which reserved
// space cannot fail or stall on the network.
//
// A file is a header and a ring of chunks. Each lane holds one chunk, and exchanges it when it is
// full. A chunk's space is reserved by a write before it is mapped, so a full disk is an error and
// not a signal. Once the file may grow no more, the oldest full chunk is used again. If the file is
// cut all the same, `bus_errors` puts plain memory in the place of the mapped block, and passes
// every other SIGBUS on.
//
// The processes of a launch share a `SharedFileTable`, which is a file in memory without a lock. By
// it, each session's `DiskQuota` keeps a rank's files within their size and their part of the disk.
// Where the folder is unsafe to map, the process records locally and a `Mirror` copies what has
// changed. The table then tells an ancestor's `mirror_finisher` which mirrors it has to finish for
// descendants that have gone.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <system_error>
#include <vector>

#include "format/recording.h"
#include "runtime/recorder/events/clock.h"
#include "runtime/recorder/host/host.h"
#include "runtime/recorder/host/private_file.h"
#include "runtime/recorder/storage/bus_errors.h"

namespace stepwatch::recorder {

// For members of a mapped file, which other threads and processes read meanwhile.
template <class T>
void publish(T& field, std::type_identity_t<T> value) noexcept {
  std::atomic_ref(field).store(value, std::memory_order_release);
}
template <class T>
T observe(T& field) noexcept {
  return std::atomic_ref(field).load(std::memory_order_acquire);
}

/// What a recording fails with when its file has been cut.
class Truncated : public std::system_error {
 public:
  Truncated() : std::system_error(std::make_error_code(std::errc::io_error)) {}
  /// Without the text of its code, which would suggest a fault of the disk.
  const char* what() const noexcept override { return "the file was truncated"; }
};

/// One block of a file at a time, in memory.
class MappedBlock {
 public:
  /// If the file is cut under it, it sets `is_lost` and holds zeros.
  explicit MappedBlock(std::atomic<bool>& is_lost) : protection_(is_lost) {}
  MappedBlock(const MappedBlock&) = delete;
  MappedBlock& operator=(const MappedBlock&) = delete;
  ~MappedBlock();

  /// Replaces what was mapped. Throws std::system_error, and then maps nothing.
  void* map(const PrivateFile& file, std::uint64_t offset);

 private:
  void* address_ = nullptr;
  bus_errors::Protection protection_;
};

/// The mapped file of a recording: its header, and a ring of chunks to hand out.
class Storage {
 public:
  struct Hooks {
    /// Asked before the file grows by a chunk other than its first.
    std::function<bool()> may_grow;
    /// Called once, if no more can be written.
    std::function<void(const std::system_error&)> on_failure;
  };

  /// `file` holds the header already.
  Storage(PrivateFile file, Hooks hooks);

  recording::Header& header() const { return *header_; }
  const PrivateFile& file() const { return file_; }
  MappedBlock make_block() { return MappedBlock(is_lost_); }

  /// Each lane holds a chunk at all times, so this returns false if there is none for another.
  /// Lanes are added in order.
  bool add_lane(std::uint32_t lane);

  /// Takes back the chunk that `lane` had, and maps an empty one in `block`: the oldest, once
  /// the file may grow no more. Null after a failure.
  recording::Chunk* exchange(std::uint32_t lane, MappedBlock& block) noexcept;
  /// Makes the lane's new chunk visible, once its first records are whole.
  void announce(std::uint32_t lane, recording::Chunk& chunk) noexcept;

  /// For a mirror: the chunks that a lane has held since the last call.
  std::set<std::uint32_t> take_changed();

  void add_anchor() noexcept;
  /// Fails if the file has been cut under a mapped block.
  void check_blocks() noexcept;
  void fail(const std::system_error& error) noexcept;
  /// In a forked child, which must leave the parent's file alone.
  void disown() noexcept { file_.close(); }

 private:
  struct Full {
    std::uint32_t chunk;
    Ticks since;
  };

  bool grow();
  std::uint32_t choose_chunk(std::uint32_t lane);

  PrivateFile file_;
  std::atomic<bool> is_lost_ = false;
  MappedBlock header_block_{is_lost_};
  recording::Header* header_;
  Hooks hooks_;
  std::atomic<bool> has_failed_ = false;

  std::mutex mutex_;  // Never held over a system call.
  std::uint32_t chunks_ = 0;
  std::atomic<std::uint32_t> allowed_chunks_ = 1;
  std::deque<Full> full_;
  std::vector<std::uint32_t> held_;  // By lane.
  std::set<std::uint32_t> changed_;
  std::size_t anchors_ = 0;
};

}  // namespace stepwatch::recorder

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
#include "runtime/recorder/bus_errors.h"
#include "runtime/recorder/clock.h"
#include "runtime/recorder/host.h"

namespace stepwatch::record {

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
std::system_error truncation();

/// One block of a file at a time, in memory.
class Window {
 public:
  /// If the file is cut under it, it sets `is_lost` and shows zeros.
  explicit Window(std::atomic<bool>& is_lost) : cover_(is_lost) {}
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window();

  /// Replaces what was shown. Throws std::system_error, and then shows nothing.
  void* show(const OwnFile& file, std::uint64_t offset);

 private:
  void* address_ = nullptr;
  bus_errors::Cover cover_;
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
  Storage(OwnFile file, Hooks hooks);

  recording::Header& header() const { return *header_; }
  const OwnFile& file() const { return file_; }
  Window make_window() { return Window(is_lost_); }

  /// Each lane holds a chunk at all times, so this returns false if there is none for another.
  /// Lanes are added in order.
  bool add_lane(std::uint32_t lane);

  /// Takes back the chunk that `lane` had, and shows an empty one in `window`: the oldest, once
  /// the file may grow no more. Null after a failure.
  recording::Chunk* exchange(std::uint32_t lane, Window& window) noexcept;
  /// Makes the lane's new chunk visible, once its first records are whole.
  void announce(std::uint32_t lane, recording::Chunk& chunk) noexcept;

  /// For a mirror: the chunks that a lane has held since the last call.
  std::set<std::uint32_t> take_changed();

  void add_anchor() noexcept;
  /// Fails if the file has been cut under a window.
  void check_windows() noexcept;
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

  OwnFile file_;
  std::atomic<bool> is_lost_ = false;
  Window header_window_{is_lost_};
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

}  // namespace stepwatch::record

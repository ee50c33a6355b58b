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
#include "record/clock.h"
#include "record/host.h"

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

/// One block of a file at a time, in memory.
class Window {
 public:
  Window() = default;
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window();

  /// Replaces what was shown. Throws std::system_error, and then shows nothing.
  void* show(const OwnFile& file, std::uint64_t offset);

 private:
  void* address_ = nullptr;
};

/// The mapped file of a recording: its header, and a ring of chunks to hand out.
class Storage {
 public:
  /// `file` holds the header already. `on_failure` is called once, if a chunk cannot be had.
  Storage(OwnFile file, std::uint64_t max_size,
          std::function<void(const std::system_error&)> on_failure);

  recording::Header& header() const { return *header_; }
  const OwnFile& file() const { return file_; }
  /// Each lane holds a chunk at all times.
  std::uint32_t most_lanes() const;

  /// Takes back the chunk that `lane` had, and shows an empty one in `window`: the oldest, once
  /// the file has its full size. Null after a failure.
  recording::Chunk* exchange(std::uint32_t lane, Window& window) noexcept;
  /// Makes the lane's new chunk visible, once its first records are whole.
  void announce(std::uint32_t lane, recording::Chunk& chunk) noexcept;

  /// For a mirror: the chunks that a lane has held since the last call.
  std::set<std::uint32_t> take_changed();

  void add_anchor() noexcept;
  void fail(const std::system_error& error) noexcept;
  /// In a forked child, which must leave the parent's file alone.
  void disown() noexcept { file_.close(); }

 private:
  struct Full {
    std::uint32_t chunk;
    Ticks since;
  };

  std::uint32_t choose_chunk(std::uint32_t lane);

  OwnFile file_;
  Window header_window_;
  recording::Header* header_;
  std::uint32_t capacity_;
  std::function<void(const std::system_error&)> on_failure_;
  std::atomic<bool> has_failed_ = false;

  std::mutex mutex_;  // Never held over a system call.
  std::uint32_t chunks_ = 0;
  std::deque<Full> full_;
  std::vector<std::uint32_t> held_;  // By lane.
  std::set<std::uint32_t> changed_;
  std::size_t anchors_ = 0;
};

}  // namespace stepwatch::record

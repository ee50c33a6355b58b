#pragma once

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/machine.h"

/// Manners for a guest in another program's process.
namespace stepwatch::record {

/// While one lives, the thread takes no signal and cannot be cancelled, and errno is kept. Every
/// path that takes a lock or makes a system call of its own runs under one.
class Unobtrusive {
 public:
  Unobtrusive() noexcept;
  Unobtrusive(const Unobtrusive&) = delete;
  Unobtrusive& operator=(const Unobtrusive&) = delete;
  ~Unobtrusive();

  /// Whether this thread is under one: the host's allocator may call back into the recorder.
  static bool is_held() noexcept;

  /// Leaves the thread open to `signal` afterwards.
  void unblock(int signal) noexcept { sigdelset(&signals_, signal); }

 private:
  int errno_;
  int cancel_state_ = 0;
  sigset_t signals_{};
};

/// Writes a line to standard error, unless that would wait.
void warn(std::string_view message) noexcept;

/// Guards whatever changes rarely. It is held across fork, so that the child finds all whole.
std::mutex& control_mutex();

/// Runs `change` under the control mutex. A failure becomes a warning.
template <class Change>
void under_control(Change change) noexcept {
  if (Unobtrusive::is_held()) return;
  const Unobtrusive unobtrusive;
  try {
    const std::scoped_lock lock(control_mutex());
    change();
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

/// Starts a detached thread that takes no signals. Throws std::system_error.
void start_thread(const char* name, std::function<void()> work);

/// Whether every thread of the host has ended, so that only ours keep the process alive.
bool is_host_gone();

[[noreturn]] void throw_errno(const std::string& what);

/// A file that stays clear of the host's descriptors. Failures throw std::system_error.
class OwnFile {
 public:
  OwnFile() = default;
  /// A new file is readable by its owner and group at most.
  OwnFile(const std::string& path, int flags);
  OwnFile(OwnFile&& other) noexcept { *this = std::move(other); }
  OwnFile& operator=(OwnFile&& other) noexcept;
  ~OwnFile() { close(); }

  /// Throws if the host has closed it, since the number may be one of its own files by now.
  int descriptor() const;
  bool is_open() const { return descriptor_ >= 0; }
  std::uint64_t size() const;
  std::optional<DiskSpace> space() const noexcept;
  void write_at(std::uint64_t offset, std::span<const std::byte> bytes) const;
  void read_at(std::uint64_t offset, std::span<std::byte> bytes) const;
  void close() noexcept;

 private:
  bool is_still_ours() const noexcept;

  int descriptor_ = -1;
  std::pair<std::uint64_t, std::uint64_t> identity_;
};

template <class T>
std::span<const std::byte> bytes_of(const T& object) {
  return std::as_bytes(std::span(&object, 1));
}

}  // namespace stepwatch::record

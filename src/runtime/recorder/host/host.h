#pragma once

#include <sys/types.h>

#include <csignal>
#include <exception>
#include <functional>
#include <mutex>
#include <string_view>

/// How the recorder locks, warns and starts threads without the host program noticing.
namespace stepwatch::recorder {

/// While one lives, the thread takes no signal and cannot be cancelled, and errno is kept. Every
/// path that takes a lock or makes a system call of its own runs under one.
class ScopedSignalBlock {
 public:
  ScopedSignalBlock() noexcept;
  ScopedSignalBlock(const ScopedSignalBlock&) = delete;
  ScopedSignalBlock& operator=(const ScopedSignalBlock&) = delete;
  ~ScopedSignalBlock();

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
  if (ScopedSignalBlock::is_held()) return;
  const ScopedSignalBlock signal_block;
  try {
    const std::scoped_lock lock(control_mutex());
    change();
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

/// `gettid`, which glibc lacks before 2.30.
pid_t calling_thread() noexcept;

/// Starts a detached thread that takes no signals. Throws std::system_error.
void start_thread(const char* name, std::function<void()> work);

/// Whether every thread of the host has ended, so that only ours keep the process alive.
bool is_host_gone();

/// Takes back the signal that a write which failed with `error` has left pending, and which would
/// kill the host.
void take_back_signal(int error);

}  // namespace stepwatch::recorder

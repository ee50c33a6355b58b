#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

namespace stepwatch::recorder {

/// This process's parent, its parent, and so on.
std::vector<pid_t> ancestors();

/// The files that the processes of a launch (format/launch.h) record into, in memory that they
/// share. It has no lock, since any of them may be killed or stopped at any moment.
class SharedFileTable {
 public:
  enum class State : std::uint8_t {
    kFree,
    /// One process is filling it in, or removing its file.
    kClaimed,
    kLive,
    kEnded,
    /// Its space has been given away, and its file is to be removed.
    kDropped,
  };

  struct Entry {
    std::atomic<State> state;
    std::atomic<bool> is_forked;
    std::atomic<bool> has_steps;
    std::atomic<pid_t> process;
    /// The nearest ancestor that records as the same rank, or 0.
    std::atomic<pid_t> parent;
    /// The ancestor that will finish its mirror if it cannot, or 0.
    std::atomic<pid_t> finisher;
    /// A hash of the folder, the run and its count of restarts; and one of that and the rank.
    std::atomic<std::uint64_t> job_key;
    std::atomic<std::uint64_t> rank_key;
    /// Counts the launch's entries.
    std::atomic<std::uint64_t> serial;
    std::atomic<std::uint64_t> blocks;
    /// Processes of the rank that have no file for want of room, for this one's header to tell.
    std::atomic<std::uint64_t> dropped;
  };

  /// Empty where they are too long.
  struct Paths {
    std::array<char, 768> file;
    /// Of the original of a mirror, until a finisher has opened it.
    std::array<char, 256> original;
  };

  /// Finds the launch's file table, or begins a launch. The first call needs the control mutex, and
  /// throws std::system_error.
  static SharedFileTable& get();

  /// 0 if other processes cannot find it.
  std::uint64_t launch() const { return launch_; }

  /// All that have ever been used.
  std::span<Entry> entries() const;
  Paths& paths_of(const Entry& entry) const;

  /// An empty entry, in the state kClaimed. Throws std::system_error.
  Entry& claim();

  /// The processes that have offered to be finishers (mirror_finisher.h). 0 is none.
  std::span<std::atomic<pid_t>> finishers() const;

 private:
  struct Layout;

  SharedFileTable();

  Layout* memory_ = nullptr;
  std::uint64_t launch_ = 0;
};

/// True also for a process that has ended, until its parent has been told.
bool is_alive(pid_t process) noexcept;

/// Returns whether it was in the state `from`.
inline bool change_state(SharedFileTable::Entry& entry, SharedFileTable::State from,
                         SharedFileTable::State to) noexcept {
  return entry.state.compare_exchange_strong(from, to);
}

}  // namespace stepwatch::recorder

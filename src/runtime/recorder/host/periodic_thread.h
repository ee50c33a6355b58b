#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

namespace stepwatch::recorder {

/// Work that a thread of its own repeats. Nobody waits for it without a limit, since a driver or
/// a network file system can hold it up for ever.
class PeriodicThread {
 public:
  using Pause = std::chrono::milliseconds;

  /// `round` returns how long to pause after it. Throws std::system_error.
  PeriodicThread(const char* thread_name, std::function<Pause()> round);

  /// Ends the pause.
  void wake();
  /// Waits, up to `limit`, for a round that begins after this call. Returns whether it came.
  bool flush(Pause limit);
  /// The same, and that round is the last.
  void finish(Pause limit);

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    std::uint64_t requested = 0;
    std::uint64_t served = 0;
    bool is_finishing = false;
  };

  static void repeat(State& state, const std::function<Pause()>& round);

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace stepwatch::recorder

#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>

namespace stepwatch::commands {

using SteadyClock = std::chrono::steady_clock;

/// Work that is done again and again, but less often the more it costs.
class Routine {
 public:
  /// `share` is the most of a core that it may take.
  explicit Routine(double share) : share_(share) {}

  bool is_due() const { return SteadyClock::now() >= due_; }

  void run(SteadyClock::duration least_pause, auto work) {
    const std::clock_t before = std::clock();
    const SteadyClock::time_point began = SteadyClock::now();
    work();
    const std::chrono::duration<double> cost(static_cast<double>(std::clock() - before) /
                                             CLOCKS_PER_SEC);
    const SteadyClock::time_point ended = SteadyClock::now();
    // What takes long without the processor keeps a file server busy.
    due_ = std::max(began + std::chrono::duration_cast<SteadyClock::duration>(cost / share_),
                    ended + std::max(least_pause, ended - began));
  }

 private:
  double share_;
  SteadyClock::time_point due_;
};

}  // namespace stepwatch::commands

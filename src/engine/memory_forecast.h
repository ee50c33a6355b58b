#pragma once

#include <atomic>
#include <cstdint>

#include "import/source_set.h"

namespace stepwatch::engine {

/// Refuses a job whose digests cannot fit in memory as soon as its first files show that, and not
/// when the system ends the process.
class MemoryForecast {
 public:
  /// `held` is what the digests take before the wave.
  MemoryForecast(const Wave& wave, const ReadOptions& options, std::uint64_t held);

  /// Says that a file of `size` has been read, and that the digests now take `held`. May be called
  /// on several threads at once. Throws Error.
  void note(std::uintmax_t size, std::uint64_t held);

 private:
  double limit_;
  std::uint64_t held_before_;
  /// 0 if the first files say nothing of the rest.
  std::uintmax_t total_size_ = 0;
  std::atomic<std::uintmax_t> read_size_ = 0;
};

}  // namespace stepwatch::engine

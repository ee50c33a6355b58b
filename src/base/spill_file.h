#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"

namespace stepwatch {

/// Bytes that are too many for memory, in a file under TMPDIR that has no name, and so is gone with
/// the process. It is made for the first bytes. Any thread may use it. Failures throw Error.
class SpillFile {
 public:
  struct Place {
    std::uint64_t offset = 0;
    std::size_t size = 0;
  };

  SpillFile() = default;
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile();

  Place append(std::string_view bytes);
  /// For bytes that can stay in memory. Empty once the folder has refused any.
  std::optional<Place> try_to_append(std::string_view bytes);
  std::string read(Place place) const;

 private:
  void open();

  std::mutex mutex_;
  Path folder_;
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace stepwatch

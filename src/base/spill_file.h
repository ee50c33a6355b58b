#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/file.h"

namespace stepwatch {

/// Bytes that are too many for memory, in a file under TMPDIR that has no name, and so is gone with
/// the process. Failures throw Error.
class SpillFile {
 public:
  struct Place {
    std::uint64_t offset = 0;
    std::size_t size = 0;
  };

  SpillFile();
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile();

  Place append(std::string_view bytes);
  /// May be called on several threads at once.
  std::string read(Place place) const;

 private:
  Path folder_;
  int descriptor_;
  std::uint64_t size_ = 0;
};

}  // namespace stepwatch

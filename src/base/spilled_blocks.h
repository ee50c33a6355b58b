#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/spill_file.h"

namespace stepwatch {

/// Strings that lie in a file, of which the one that was read last is in memory.
class SpilledBlocks {
 public:
  /// Null if the file has no room for them.
  static std::shared_ptr<const SpilledBlocks> write(std::shared_ptr<SpillFile> file,
                                                    std::span<const std::string> blocks);

  /// It is valid until the next call, so only one thread may read at a time.
  const char* read(std::size_t block) const {
    if (block != loaded_) load(block);
    return bytes_.data();
  }

 private:
  void load(std::size_t block) const;

  std::shared_ptr<SpillFile> file_;
  /// Where each begins, and the last ends.
  std::vector<std::uint64_t> offsets_;
  mutable std::size_t loaded_ = SIZE_MAX;
  mutable std::string bytes_;
};

}  // namespace stepwatch

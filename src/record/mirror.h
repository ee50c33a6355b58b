#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "record/storage.h"

namespace stepwatch::record {

/// Keeps a copy of a recording on a file system that is unsafe to map.
class Mirror {
 public:
  Mirror(Storage& original, std::string path) : original_(&original), path_(std::move(path)) {}

  /// Copies what has changed. It may take any time. Throws std::system_error.
  void update();

 private:
  /// Returns the chunk's header as it now stands in the copy. One that began after `begun_by` has
  /// to wait, since the one before it may be missing.
  recording::ChunkHeader copy_chunk(std::uint32_t index, Ticks begun_by);

  Storage* original_;
  std::string path_;
  OwnFile copy_;
  std::uint32_t chunks_ = 0;
  /// Of the chunks that may still grow.
  std::map<std::uint32_t, recording::ChunkHeader> copied_;
};

}  // namespace stepwatch::record

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "runtime/recorder/storage/storage.h"

namespace stepwatch::recorder {

/// Keeps a copy of a recording on a file system that is unsafe to map.
class Mirror {
 public:
  Mirror(const PrivateFile& original, std::string path)
      : original_(&original), path_(std::move(path)) {}

  // These may take any time, and throw std::system_error.

  /// Copies what has changed in `storage`, whose file the original is.
  void update(Storage& storage);
  /// Copies what is missing, for a process that has gone.
  void finish();

 private:
  /// Returns the original's header, having made the copy if there is none.
  std::unique_ptr<recording::Header> begin_round();
  void make_room(std::uint32_t chunks, Ticks dropped_until);
  void end_round(const recording::Header& header);

  /// Returns the chunk's header as it now stands in the copy. One that began after `begun_by` has
  /// to wait, since the one before it may be missing.
  recording::ChunkHeader copy_chunk(std::uint32_t index, Ticks begun_by);

  const PrivateFile* original_;
  std::string path_;
  PrivateFile copy_;
  std::uint32_t chunks_ = 0;
  /// Of the chunks that may still grow.
  std::map<std::uint32_t, recording::ChunkHeader> copied_;
};

}  // namespace stepwatch::recorder

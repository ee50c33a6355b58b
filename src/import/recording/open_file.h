#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/file.h"
#include "format/recording.h"

namespace stepwatch::recording {

/// A chunk as it was when the file was indexed. The process may append to it, or overwrite it.
struct ChunkEntry {
  std::uint32_t index = 0;
  ChunkHeader header = {};
  /// Its words, if they are in memory already.
  const Word* copy = nullptr;
};

inline bool is_sound(const ChunkHeader& header) {
  return header.magic == kChunkMagic && header.used <= kChunkWords && header.lane < kMostLanes;
}

/// A recording, open for a few reads. A network file system shows what was there at the opening.
/// Failures throw Error.
class OpenFile {
 public:
  /// `path` must outlive this.
  explicit OpenFile(const InputPath& path);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  /// Returns how many bytes there were.
  std::size_t read(std::uint64_t offset, void* buffer, std::size_t size) const;

  /// All zeros beyond the end of the file.
  template <class Part>
  Part read_as(std::uint64_t offset) const {
    Part part = {};
    return read(offset, &part, sizeof part) == sizeof part ? part : Part{};
  }
  ChunkHeader read_chunk_header(std::uint32_t index) const {
    return read_as<ChunkHeader>(offset_of_chunk(index));
  }
  /// Empty if the chunk holds nothing.
  std::optional<ChunkEntry> find_chunk(std::uint32_t index) const;
  /// Reads a chunk's words from the `first` on, and returns their number: fewer if the file is cut,
  /// and none if the chunk has been overwritten.
  std::size_t read_words(const ChunkEntry& entry, std::size_t first, std::span<Word> words) const;

  std::uint64_t size() const;
  /// Whether a process on this host holds the lock that its recorder takes.
  bool is_locked() const;

 private:
  const Path* path_;
  int descriptor_;
};

}  // namespace stepwatch::recording

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/ids.h"
#include "base/recovery.h"
#include "format/recording.h"
#include "import/recording/clock.h"
#include "import/recording/open_file.h"

namespace stepwatch::recording {

/// Chunks by lane, each lane's in order.
struct ChunkIndex {
  std::vector<std::vector<ChunkEntry>> lanes;
  /// Why some are missing; empty if none is.
  std::string loss;
};

/// Throws Error if the file has no whole header, or one of a later version.
std::unique_ptr<Header> read_header(const InputPath& path);

/// The recording of one process. It is read, not mapped, so that a file that shrinks meanwhile
/// is an error and no crash, and it keeps no descriptor, since a job can have thousands.
class ProcessFile {
 public:
  /// Throws Error.
  ProcessFile(InputPath path, const Header& header);
  explicit ProcessFile(const InputPath& path) : ProcessFile(path, *read_header(path)) {}

  const Path& path() const { return path_.name; }
  const InputPath& file() const { return path_; }
  const Identity& identity() const { return identity_; }
  const Progress& progress() const { return progress_; }
  const Lineage& lineage() const { return lineage_; }
  const Clock& clock() const { return clock_; }

  const std::vector<Recovery>& recoveries() const { return recoveries_; }

  std::string run() const;
  std::string host() const;
  std::string program() const;
  std::optional<Rank> rank() const;
  std::optional<std::int64_t> world_size() const;

  /// Whether a process on this host holds the lock that its recorder takes.
  bool is_locked() const;

  ChunkIndex index_chunks() const;
  /// Empty if the chunk holds nothing.
  std::optional<ChunkEntry> find_chunk(std::uint32_t index) const;

  /// The chunk's whole words, in `buffer`: fewer if the file is cut, and none if the chunk has
  /// been overwritten or the file removed.
  std::span<const Word> read(const ChunkEntry& entry, Chunk& buffer) const;

 private:
  InputPath path_;
  Identity identity_;
  Progress progress_;
  Lineage lineage_;
  Clock clock_;
  std::vector<Recovery> recoveries_;
};

/// Of a field that is padded with zeros, as valid UTF-8.
std::string text_of(std::span<const char> field);

}  // namespace stepwatch::recording

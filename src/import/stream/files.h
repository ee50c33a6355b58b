#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "import/stream/compression.h"

/// The files that importers read. An archive counts as a folder, so `job.zip/rank0.json` is a path
/// like any other. All of these throw Error.
namespace stepwatch {

/// Told how many bytes of a file each read took.
using ProgressSink = std::function<void(std::uintmax_t bytes)>;

/// Where a member of an archive is.
struct Packing {
  /// Empty for a file by itself.
  Path archive;
  std::uint64_t position = 0;
};

struct FileStatus {
  bool is_folder = false;
  std::uintmax_t size = 0;
  /// The same for all links to a file, on one machine.
  std::string node;
  /// The same on all machines, until the file changes.
  std::string identity;
  Packing packing;
};

FileStatus status_of(const InputPath& file);
/// False where `status_of` would throw.
bool is_file(const InputPath& file);

/// The paths in a folder or an archive, in no order.
std::vector<Path> list_folder(const InputPath& folder);
/// Whether an archive ends before its last member does.
bool is_cut_archive(const InputPath& archive);

FileStart start_of(const InputPath& file);
/// The bytes as they are, compressed or not.
std::unique_ptr<ByteStream> open_bytes(const InputPath& file, ProgressSink on_progress = nullptr);

/// For a reader that jumps about, as SQLite does. A file that is packed or compressed is copied
/// into a private folder under TMPDIR, with the logs that a database may have beside it.
InputPath on_disk(const InputPath& file);

}  // namespace stepwatch

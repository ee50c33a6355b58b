#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/file.h"
#include "import/stream/byte_stream.h"

namespace stepwatch {

/// Whether data that begins so is gzip, zstd, xz, bzip2 or LZ4.
bool is_compressed(std::string_view start);

/// `trace.json` for `trace.json.zst`.
std::string_view without_compression_suffix(std::string_view file_name);

/// The data with any compression undone, and a few bytes of it to look at. Errors name `name`.
std::unique_ptr<PeekedStream> decompress(std::unique_ptr<ByteStream> data, const Path& name);

/// The first few hundred bytes of a file.
struct FileStart {
  /// After decompression. Empty if that fails.
  std::string bytes;
  bool is_compressed = false;
};

FileStart read_file_start(std::unique_ptr<ByteStream> data, const Path& name);

}  // namespace stepwatch

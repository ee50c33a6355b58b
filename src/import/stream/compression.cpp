#include "import/stream/compression.h"

#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "import/stream/gzip_stream.h"
#include "import/stream/unpacker.h"

namespace stepwatch {
namespace {

constexpr std::size_t kSignatureBytes = 8;
/// A tar file's signature is in its first block of this size.
constexpr std::size_t kStartBytes = 512;

}  // namespace

bool is_compressed(std::string_view start) {
  // pzstd begins with a frame that is to be skipped.
  return is_gzip(start) || (start.starts_with("BZh") && start.find("1AY&") == 4) ||
         starts_with_any(start, {"\x28\xB5\x2F\xFD",
                                 "\x50\x2A\x4D\x18",
                                 "\xFD\x37zXZ",
                                 "\x04\x22\x4D\x18",
                                 "\x02\x21\x4C\x18",
                                 {"\x5D\0\0", 3}});
}

std::string_view without_compression_suffix(std::string_view file_name) {
  const std::size_t dot = file_name.rfind('.');
  if (dot == std::string_view::npos) return file_name;
  // The last few cannot be read, but must not hide a profile.
  const bool is_suffix =
      is_any_of(ascii_lowercase(file_name.substr(dot + 1)),
                {"gz", "zst", "zstd", "xz", "bz2", "lz4", "lzma", "br", "lz", "z", "sz"});
  return is_suffix ? file_name.substr(0, dot) : file_name;
}

std::unique_ptr<PeekedStream> decompress(std::unique_ptr<ByteStream> data, const Path& name) {
  auto stream = std::make_unique<PeekedStream>(std::move(data), kSignatureBytes);
  // A browser or `gzip -r` can compress a file that was compressed already.
  for (int layer = 0; layer < 2 && is_compressed(stream->start()); ++layer) {
    // libarchive would not check gzip's checksum.
    if (is_gzip(stream->start())) {
      data = gunzip(std::move(stream), name);
    } else {
      auto unpacker =
          std::make_unique<Unpacker>(std::move(stream), Unpacker::Format::kCompressed, name);
      const bool has_data = unpacker->next() || unpacker->was_cut();
      data = std::move(unpacker);
      if (!has_data) data = std::make_unique<StringStream>("");
    }
    stream = std::make_unique<PeekedStream>(std::move(data), kSignatureBytes);
  }
  return stream;
}

FileStart read_file_start(std::unique_ptr<ByteStream> data, const Path& name) {
  auto raw = std::make_unique<PeekedStream>(std::move(data), kStartBytes);
  if (!is_compressed(raw->start())) return {raw->start()};
  try {
    return {PeekedStream(decompress(std::move(raw), name), kStartBytes).start(), true};
  } catch (const Error&) {
    return {.is_compressed = true};
  }
}

}  // namespace stepwatch

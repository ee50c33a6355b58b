#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "import/stream/byte_stream.h"

struct archive;

namespace stepwatch {

/// Throws Error if `packed` bytes have expanded to more than any profile does.
void check_expansion(std::uint64_t expanded, std::uint64_t packed, const Path& name);

/// A file in which libarchive may jump about. It holds no descriptor between reads.
class SeekableFile final : public ByteStream {
 public:
  SeekableFile(InputPath file, std::int64_t size) : file_(std::move(file)), size_(size) {}

  std::size_t read(std::span<char> buffer) override;
  bool was_cut() const override { return false; }
  /// As `lseek`, but it stops at the ends.
  std::int64_t seek(std::int64_t offset, int whence);

 private:
  InputPath file_;
  std::int64_t size_;
  std::int64_t offset_ = 0;
};

/// One pass of libarchive over a stream. As a stream itself, it is the entry that it has reached.
class Unpacker final : public ByteStream {
 public:
  enum class Format : std::uint8_t {
    /// zstd, xz, bzip2 or LZ4 data, as one entry.
    kCompressed,
    /// zip, or tar without compression.
    kArchive,
  };

  struct Entry {
    /// Empty if it cannot be decoded.
    std::string name;
    std::optional<std::uint64_t> size;
    bool is_file = false;
    /// What a link points to. That of a hard link starts from the top of the archive.
    std::string target;
    bool is_hard_link = false;
  };

  /// Errors name `name`.
  Unpacker(std::unique_ptr<ByteStream> input, Format format, Path name);

  /// Empty at the end, and where the input is cut.
  std::optional<Entry> next();

  std::size_t read(std::span<char> buffer) override;
  bool was_cut() const override { return was_cut_; }

  /// Reads what follows the last entry, which is where a compression has its checksum.
  void finish();
  /// Later errors name this, such as the entry.
  void rename(Path name) { name_ = std::move(name); }

 private:
  struct Callbacks;

  /// Returns only if libarchive failed for lack of input.
  void fail();

  std::unique_ptr<ByteStream> input_;
  Format format_;
  Path name_;
  std::vector<char> block_;
  std::uint64_t consumed_ = 0;
  std::uint64_t produced_ = 0;
  /// What the entries so far account for.
  std::uint64_t announced_ = 0;
  bool has_input_ended_ = false;
  bool was_cut_ = false;
  /// What the input threw, which cannot pass through libarchive.
  std::exception_ptr failure_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace stepwatch

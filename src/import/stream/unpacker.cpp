#include "import/stream/unpacker.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <algorithm>
#include <clocale>
#include <new>
#include <utility>

#include "base/error.h"
#include "base/interruption.h"
#include "base/time.h"

namespace stepwatch {
namespace {

// The best of these formats packs a real trace about a hundredfold.
constexpr std::uint64_t kMostExpansion = 500;
constexpr std::uint64_t kFreeExpansion = std::uint64_t{256} << 20;

/// libarchive gives names in the locale's encoding, and drops those that do not fit it.
class Utf8Locale {
 public:
  Utf8Locale() {
    static locale_t utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    previous_ = ::uselocale(utf8);
  }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { ::uselocale(previous_); }

 private:
  locale_t previous_;
};

}  // namespace

void check_expansion(std::uint64_t expanded, std::uint64_t packed, const Path& name) {
  if (expanded <= kFreeExpansion || expanded / kMostExpansion <= packed) return;
  throw Error(name, fmt::format("it expands beyond the limit of {} times its size, or {} MiB",
                                kMostExpansion, kFreeExpansion >> 20));
}

std::size_t SeekableFile::read(std::span<char> buffer) {
  InputFile file(file_);
  file.seek(offset_);
  const std::size_t length = file.read(buffer);
  offset_ += static_cast<std::int64_t>(length);
  return length;
}

std::int64_t SeekableFile::seek(std::int64_t offset, int whence) {
  if (whence != SEEK_SET) offset = saturating_add(offset, whence == SEEK_CUR ? offset_ : size_);
  return offset_ = std::clamp<std::int64_t>(offset, 0, size_);
}

struct Unpacker::Callbacks {
  static la_ssize_t read(archive* /*unused*/, void* data, const void** block) {
    Unpacker& self = *static_cast<Unpacker*>(data);
    try {
      const std::size_t length = self.input_->read(self.block_);
      self.consumed_ += length;
      self.has_input_ended_ = length == 0;
      // libarchive would go through any amount of padding.
      if (self.format_ == Format::kArchive && self.consumed_ > self.announced_)
        check_expansion(self.consumed_ - self.announced_, 0, self.name_);
      *block = self.block_.data();
      return static_cast<la_ssize_t>(length);
    } catch (...) {
      self.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  static la_int64_t seek(archive* /*unused*/, void* data, la_int64_t offset, int whence) {
    Unpacker& self = *static_cast<Unpacker*>(data);
    self.has_input_ended_ = false;
    return dynamic_cast<SeekableFile&>(*self.input_).seek(offset, whence);
  }

  static la_int64_t skip(archive* reader, void* data, la_int64_t length) {
    const la_int64_t before = seek(reader, data, 0, SEEK_CUR);
    return seek(reader, data, length, SEEK_CUR) - before;
  }
};

Unpacker::Unpacker(std::unique_ptr<ByteStream> input, Format format, Path name)
    : input_(std::move(input)),
      format_(format),
      name_(std::move(name)),
      block_(std::size_t{1} << 16),
      archive_(archive_read_new(), archive_read_free) {
  archive* reader = archive_.get();
  if (reader == nullptr) throw std::bad_alloc();
  if (format == Format::kCompressed) {
    archive_read_support_filter_zstd(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_lzma(reader);
    archive_read_support_filter_bzip2(reader);
    archive_read_support_filter_lz4(reader);
    archive_read_support_format_raw(reader);
    archive_read_support_format_empty(reader);
  } else {
    archive_read_support_format_zip(reader);
    archive_read_support_format_tar(reader);
    archive_read_set_format_option(reader, "tar", "read_concatenated_archives", "1");
  }
  if (dynamic_cast<SeekableFile*>(input_.get()) != nullptr) {
    archive_read_set_seek_callback(reader, Callbacks::seek);
    archive_read_set_skip_callback(reader, Callbacks::skip);
  }
  archive_read_set_read_callback(reader, Callbacks::read);
  archive_read_set_callback_data(reader, this);
  if (archive_read_open1(reader) != ARCHIVE_OK) fail();
}

void Unpacker::fail() {
  if (failure_) std::rethrow_exception(failure_);
  if (archive_errno(archive_.get()) == ENOMEM) throw std::bad_alloc();
  was_cut_ = has_input_ended_;
  if (was_cut_) return;
  const char* cause = archive_error_string(archive_.get());
  throw Error(name_,
              fmt::format("it cannot be unpacked ({})", cause != nullptr ? cause : "corrupt data"));
}

std::optional<Unpacker::Entry> Unpacker::next() {
  check_interruption();
  if (was_cut_) return std::nullopt;
  const Utf8Locale locale;
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(archive_.get(), &entry);
  if (status == ARCHIVE_EOF) {
    // A whole tar file ends in blocks of zeros.
    was_cut_ =
        (archive_format(archive_.get()) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR &&
        archive_filter_bytes(archive_.get(), 0) == archive_read_header_position(archive_.get());
    return std::nullopt;
  }
  if (status != ARCHIVE_OK && status != ARCHIVE_WARN) {
    fail();
    return std::nullopt;
  }
  const auto text = [](const char* value) { return std::string(value != nullptr ? value : ""); };
  const bool is_hard_link = archive_entry_hardlink(entry) != nullptr;
  Entry found{
      .name = text(archive_entry_pathname(entry)),
      .is_file = archive_entry_filetype(entry) == AE_IFREG && !is_hard_link,
      .target = text(is_hard_link ? archive_entry_hardlink(entry) : archive_entry_symlink(entry)),
      .is_hard_link = is_hard_link};
  if (archive_entry_size_is_set(entry) != 0) found.size = archive_entry_size(entry);
  announced_ = consumed_ + found.size.value_or(INT64_MAX);
  return found;
}

std::size_t Unpacker::read(std::span<char> buffer) {
  check_interruption();
  std::size_t filled = 0;
  while (filled < buffer.size() && !was_cut_) {
    // A read that fails gives nothing, so what precedes a cut is asked for in small pieces.
    const la_ssize_t length = archive_read_data(
        archive_.get(), &buffer[filled], std::min<std::size_t>(buffer.size() - filled, 1 << 14));
    if (length < 0) fail();
    if (length <= 0) break;
    filled += length;
  }
  if (format_ == Format::kCompressed) check_expansion(produced_ += filled, consumed_, name_);
  return filled;
}

void Unpacker::finish() {
  if (dynamic_cast<SeekableFile*>(input_.get()) != nullptr) return;
  for (std::uint64_t rest = 0, length = 1; length > 0; rest += length) {
    check_expansion(rest, 0, name_);
    length = input_->read(block_);
  }
  was_cut_ |= input_->was_cut();
}

}  // namespace stepwatch

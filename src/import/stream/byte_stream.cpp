#include "import/stream/byte_stream.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "import/stream/gzip_stream.h"

namespace stepwatch {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

/// The iconv name of the 16-bit encoding of text that begins so; null if it has none.
const char* wide_encoding(std::string_view start) {
  if (starts_with_any(start, {"\xFF\xFE", "\xFE\xFF"})) return "UTF-16";
  if (starts_with_any(start, {"{\0"sv, "[\0"sv})) return "UTF-16LE";
  if (starts_with_any(start, {"\0{"sv, "\0["sv})) return "UTF-16BE";
  return nullptr;
}

class FileStream final : public ByteStream {
 public:
  FileStream(const InputPath& file, std::function<void(std::uintmax_t)> on_progress)
      : file_(file), on_progress_(std::move(on_progress)) {}

  std::size_t read(std::span<char> buffer) override {
    const std::size_t length = file_.read(buffer);
    on_progress_(length);
    return length;
  }
  bool was_cut() const override { return false; }

 private:
  InputFile file_;
  std::function<void(std::uintmax_t)> on_progress_;
};

/// Shows the first bytes of a stream before they are read.
class PeekedStream final : public ByteStream {
 public:
  explicit PeekedStream(std::unique_ptr<ByteStream> inner) : inner_(std::move(inner)) {
    start_.resize(inner_->read(start_));
  }

  std::string& start() { return start_; }

  std::size_t read(std::span<char> buffer) override {
    const std::size_t length = start_.copy(buffer.data(), buffer.size());
    start_.erase(0, length);
    return length + inner_->read(buffer.subspan(length));
  }
  bool was_cut() const override { return inner_->was_cut(); }

 private:
  std::unique_ptr<ByteStream> inner_;
  std::string start_ = std::string(kUtf8Mark.size(), '\0');
};

/// Windows PowerShell writes UTF-16 when output is redirected.
class Utf16Stream final : public ByteStream {
 public:
  Utf16Stream(std::unique_ptr<ByteStream> inner, const char* encoding, Path path)
      : inner_(std::move(inner)), path_(std::move(path)) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (reinterpret_cast<std::intptr_t>(converter) == -1) {
      throw Error(path_, "this system cannot convert UTF-16 text");
    }
    converter_.reset(converter);
  }

  std::size_t read(std::span<char> buffer) override {
    while (narrow_.size() < buffer.size() && convert_more()) {
    }
    const std::size_t length = narrow_.copy(buffer.data(), buffer.size());
    narrow_.erase(0, length);
    return length;
  }
  bool was_cut() const override { return inner_->was_cut(); }

 private:
  bool convert_more() {
    const std::size_t fresh = inner_->read(std::span(wide_).subspan(unconverted_));
    std::array<char, 2 * kBlock> output{};
    char* from = wide_.data();
    char* to = output.data();
    std::size_t room = output.size();
    unconverted_ += fresh;
    const std::size_t result = iconv(converter_.get(), &from, &unconverted_, &to, &room);
    if (result == SIZE_MAX && errno == EILSEQ) {
      throw Error(path_, "not valid UTF-16 text");
    }
    std::copy_n(std::string(from, unconverted_).begin(), unconverted_, wide_.begin());
    narrow_.append(output.data(), to);
    return fresh > 0;
  }

  static constexpr std::size_t kBlock = 8192;
  std::unique_ptr<ByteStream> inner_;
  Path path_;
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
  std::array<char, kBlock> wide_{};
  std::size_t unconverted_ = 0;
  std::string narrow_;
};

}  // namespace

std::unique_ptr<ByteStream> open_text(const InputPath& file,
                                      std::function<void(std::uintmax_t)> on_progress) {
  auto stream =
      std::make_unique<PeekedStream>(std::make_unique<FileStream>(file, std::move(on_progress)));
  // A browser or `gzip -r` can compress a file that was compressed already.
  for (int layer = 0; layer < 2 && is_gzip(stream->start()); ++layer) {
    stream = std::make_unique<PeekedStream>(gunzip(std::move(stream), file.name));
  }
  if (const char* encoding = wide_encoding(stream->start())) {
    return std::make_unique<Utf16Stream>(std::move(stream), encoding, file.name);
  }
  if (stream->start() == kUtf8Mark) stream->start().clear();
  return stream;
}

bool may_hold_json(std::string_view start) {
  if (is_gzip(start) || wide_encoding(start) != nullptr) return true;
  if (start.starts_with(kUtf8Mark)) start.remove_prefix(kUtf8Mark.size());
  start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
  return starts_with_any(start, {"{", "["});
}

}  // namespace stepwatch

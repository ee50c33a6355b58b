#include "import/stream/text_stream.h"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "import/stream/compression.h"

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

std::unique_ptr<ByteStream> open_text(const InputPath& file, ProgressSink on_progress) {
  auto stream = decompress(open_bytes(file, std::move(on_progress)), file.name);
  if (const char* encoding = wide_encoding(stream->start())) {
    return std::make_unique<Utf16Stream>(std::move(stream), encoding, file.name);
  }
  if (stream->start().starts_with(kUtf8Mark)) stream->start().erase(0, kUtf8Mark.size());
  return stream;
}

std::string read_text(const InputPath& file, std::size_t most_bytes) {
  const auto stream = open_text(file);
  std::string text;
  std::string block(std::size_t{1} << 16, '\0');
  while (const std::size_t length = stream->read(block)) {
    if (text.append(block, 0, length).size() > most_bytes)
      throw Error(file.name, fmt::format("larger than the limit of {} MiB", most_bytes >> 20));
  }
  if (stream->was_cut()) throw Error(file.name, "the compressed data ends early");
  return text;
}

bool may_hold_json(std::string_view start) {
  if (wide_encoding(start) != nullptr) return true;
  if (start.starts_with(kUtf8Mark)) start.remove_prefix(kUtf8Mark.size());
  start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
  return starts_with_any(start, {"{", "["});
}

}  // namespace stepwatch

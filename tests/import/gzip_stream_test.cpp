#include "import/stream/gzip_stream.h"

#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "base/error.h"

namespace stepwatch {
namespace {

using namespace std::string_literals;

/// "hello, hello", with a name, a comment and an extra field in its header.
std::string member() {
  return "\x1F\x8B\x08\x1C\0\0\0\0\0\x03\x02\0xyname\0comment\0"s +
         "\xCB\x48\xCD\xC9\xC9\xD7\x51\xC8\x00\x51\x00\xFF\xC5\xCC\xF3\x0C\x00\x00\x00"s;
}

/// Gives so many bytes at a time, as a file does at the end of each buffer.
class Trickle final : public ByteStream {
 public:
  Trickle(std::string bytes, std::size_t most) : bytes_(std::move(bytes)), most_(most) {}
  std::size_t read(std::span<char> buffer) override { return bytes_.read(buffer.first(most_)); }
  bool was_cut() const override { return false; }

 private:
  StringStream bytes_;
  std::size_t most_;
};

/// The text, and whether it was cut.
std::pair<std::string, bool> inflate(std::string bytes, std::size_t piece = 4096) {
  const auto stream = gunzip(std::make_unique<Trickle>(std::move(bytes), piece), "a.gz");
  std::string text(100, '\0');
  text.resize(stream->read(text));
  return {text, stream->was_cut()};
}

TEST(Gzip, MembersFollowEachOtherWhereverABufferEnds) {
  for (std::size_t piece = 1; piece < 2 * member().size(); ++piece) {
    EXPECT_EQ(inflate(member() + member() + std::string(9, '\0'), piece),
              std::pair("hello, hellohello, hello"s, false))
        << piece;
  }
}

TEST(Gzip, ACutAnywhereIsNoticed) {
  for (std::size_t length = 1; length < member().size(); ++length) {
    const auto [text, was_cut] = inflate(member() + member().substr(0, length));
    EXPECT_TRUE(was_cut && text.starts_with("hello, hello")) << length;
  }
}

TEST(Gzip, AWrongChecksumOrLengthIsAnError) {
  for (const std::size_t from_end : {8, 4}) {
    std::string bytes = member();
    ++bytes[bytes.size() - from_end];
    EXPECT_THROW(inflate(bytes), Error) << from_end;
  }
}

}  // namespace
}  // namespace stepwatch

#include "import/stream/gzip_stream.h"

#include <fmt/format.h>
#include <isa-l/igzip_lib.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "base/error.h"

namespace stepwatch {
namespace {

std::string_view explain(int status) {
  switch (status) {
    case ISAL_INVALID_WRAPPER:
    case ISAL_UNSUPPORTED_METHOD: return "its header is not valid";
    case ISAL_INCORRECT_CHECKSUM: return "its checksum is wrong";
    default: return "a block is not valid";
  }
}

class GzipStream final : public ByteStream {
 public:
  GzipStream(std::unique_ptr<ByteStream> compressed, Path path)
      : compressed_(std::move(compressed)), path_(std::move(path)) {
    isal_inflate_init(&state_);
  }

  std::size_t read(std::span<char> buffer) override {
    state_.next_out = reinterpret_cast<std::uint8_t*>(buffer.data());
    state_.avail_out = static_cast<std::uint32_t>(buffer.size());
    while (state_.avail_out > 0 && !was_cut_ && (in_member_ || start_member())) {
      const bool has_input = refill();
      check(isal_inflate(&state_));
      in_member_ = state_.block_state != ISAL_BLOCK_FINISH;
      was_cut_ = in_member_ && !has_input && state_.avail_out > 0;
    }
    return buffer.size() - state_.avail_out;
  }

  bool was_cut() const override { return was_cut_; }

 private:
  int check(int status) const {
    if (status >= 0) return status;
    throw Error(path_, fmt::format("the gzip data is corrupt ({})", explain(status)));
  }

  bool refill() {
    if (state_.avail_in == 0) {
      state_.next_in = reinterpret_cast<std::uint8_t*>(input_.data());
      state_.avail_in = static_cast<std::uint32_t>(compressed_->read(input_));
    }
    return state_.avail_in > 0;
  }

  // Like gzip itself, this ignores padding after the last member.
  bool start_member() {
    if (!refill() || *state_.next_in != 0x1F) return false;
    isal_inflate_reset(&state_);
    // `isal_inflate` would read the header too, but forgets its flags if it comes in two pieces.
    isal_gzip_header header{};
    while (!was_cut_ && check(isal_read_gzip_header(&state_, &header)) == ISAL_END_INPUT)
      was_cut_ = !refill();
    state_.crc_flag = ISAL_GZIP_NO_HDR_VER;
    return !was_cut_;
  }

  std::unique_ptr<ByteStream> compressed_;
  Path path_;
  std::vector<char> input_ = std::vector<char>(std::size_t{64} << 10);
  inflate_state state_{};
  bool in_member_ = false;
  bool was_cut_ = false;
};

}  // namespace

std::unique_ptr<ByteStream> gunzip(std::unique_ptr<ByteStream> compressed, const Path& path) {
  return std::make_unique<GzipStream>(std::move(compressed), path);
}

}  // namespace stepwatch

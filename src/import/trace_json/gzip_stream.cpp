#include "import/trace_json/gzip_stream.h"

#include <fmt/format.h>
#include <zlib.h>

#include <cstdint>
#include <new>
#include <utility>
#include <vector>

#include "base/error.h"

namespace stepwatch::trace_json {
namespace {

class GzipStream final : public ByteStream {
 public:
  GzipStream(std::unique_ptr<ByteStream> compressed, Path path)
      : compressed_(std::move(compressed)), path_(std::move(path)) {
    constexpr int kGzipFraming = 16;
    if (inflateInit2(&state_, MAX_WBITS + kGzipFraming) != Z_OK) throw std::bad_alloc();
  }
  GzipStream(const GzipStream&) = delete;
  GzipStream& operator=(const GzipStream&) = delete;
  ~GzipStream() override { inflateEnd(&state_); }

  std::size_t read(std::span<char> buffer) override {
    state_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    state_.avail_out = static_cast<uInt>(buffer.size());
    while (state_.avail_out > 0 && (in_member_ || start_member())) {
      const bool has_input = refill();
      const int status = inflate(&state_, Z_NO_FLUSH);
      if (status == Z_STREAM_END) {
        in_member_ = false;
      } else if (status == Z_BUF_ERROR && !has_input) {
        break;
      } else if (status != Z_OK) {
        throw Error(path_, fmt::format("the gzip data is corrupt ({})",
                                       state_.msg != nullptr ? state_.msg : zError(status)));
      }
    }
    check_ratio(buffer.size() - state_.avail_out);
    return buffer.size() - state_.avail_out;
  }

  bool was_cut() const override { return in_member_; }

 private:
  /// Real traces shrink to about a twentieth, and one that is made to waste time to a thousandth.
  void check_ratio(std::size_t inflated) {
    constexpr std::uint64_t kHarmlessBytes = std::uint64_t{256} << 20;
    constexpr std::uint64_t kHighestRatio = 256;
    bytes_out_ += inflated;
    if (bytes_out_ > kHarmlessBytes && bytes_out_ > kHighestRatio * bytes_in_) {
      throw Error(
          path_,
          fmt::format("it inflates over {}-fold, as no trace does; if it is one, gunzip it first",
                      kHighestRatio));
    }
  }

  bool refill() {
    if (state_.avail_in == 0) {
      state_.next_in = reinterpret_cast<Bytef*>(input_.data());
      state_.avail_in = static_cast<uInt>(compressed_->read(input_));
      bytes_in_ += state_.avail_in;
    }
    return state_.avail_in > 0;
  }

  // Like gzip itself, this ignores padding after the last member.
  bool start_member() {
    in_member_ = refill() && *state_.next_in == 0x1F;
    if (in_member_) inflateReset(&state_);
    return in_member_;
  }

  std::unique_ptr<ByteStream> compressed_;
  Path path_;
  std::vector<char> input_ = std::vector<char>(std::size_t{64} << 10);
  z_stream state_{};
  bool in_member_ = false;
  std::uint64_t bytes_in_ = 0;
  std::uint64_t bytes_out_ = 0;
};

}  // namespace

std::unique_ptr<ByteStream> gunzip(std::unique_ptr<ByteStream> compressed, const Path& path) {
  return std::make_unique<GzipStream>(std::move(compressed), path);
}

}  // namespace stepwatch::trace_json

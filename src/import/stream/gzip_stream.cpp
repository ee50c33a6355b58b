#include "import/stream/gzip_stream.h"

#include <fmt/format.h>
#include <zlib.h>

#include <new>
#include <utility>
#include <vector>

#include "base/error.h"

namespace stepwatch {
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
        was_cut_ = true;
        break;
      } else if (status == Z_MEM_ERROR) {
        throw std::bad_alloc();
      } else if (status != Z_OK) {
        throw Error(path_, fmt::format("the gzip data is corrupt ({})",
                                       state_.msg != nullptr ? state_.msg : zError(status)));
      }
    }
    return buffer.size() - state_.avail_out;
  }

  bool was_cut() const override { return was_cut_; }

 private:
  bool refill() {
    if (state_.avail_in == 0) {
      state_.next_in = reinterpret_cast<Bytef*>(input_.data());
      state_.avail_in = static_cast<uInt>(compressed_->read(input_));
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
  bool was_cut_ = false;
};

}  // namespace

std::unique_ptr<ByteStream> gunzip(std::unique_ptr<ByteStream> compressed, const Path& path) {
  return std::make_unique<GzipStream>(std::move(compressed), path);
}

}  // namespace stepwatch

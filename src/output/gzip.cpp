#include "output/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <memory>
#include <new>
#include <string>

namespace stepwatch {

void write_gzip(TextSink& sink, const std::function<void(TextSink&)>& write) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  constexpr std::size_t kPiece = std::size_t{1} << 16;
  z_stream stream = {};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, deflateEnd);
  std::string buffer(kPiece, '\0');
  const auto compress = [&](std::string_view text, int flush) {
    stream.next_in = reinterpret_cast<const Bytef*>(text.data());
    stream.avail_in = static_cast<uInt>(text.size());
    do {
      stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
      stream.avail_out = kPiece;
      deflate(&stream, flush);
      sink.write({buffer.data(), kPiece - stream.avail_out});
    } while (stream.avail_out == 0);
  };
  TextSink plain([&](std::string_view text) {
    for (std::size_t at = 0; at < text.size(); at += kPiece)
      compress(text.substr(at, kPiece), Z_NO_FLUSH);
  });
  write(plain);
  compress({}, Z_FINISH);
}

}  // namespace stepwatch

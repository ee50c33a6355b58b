#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "import/stream/byte_stream.h"

namespace stepwatch::trace_json {

/// The part of a stream that has been read but not yet consumed.
class TextBuffer {
 public:
  TextBuffer(ByteStream& stream, std::size_t chunk_bytes)
      : stream_(&stream), chunk_bytes_(chunk_bytes) {}

  /// Valid until the next call of `peek`, `grow` or `put_back`.
  std::string_view text() const { return {buffer_.data() + begin_, end_ - begin_}; }

  /// The next `length` bytes, or fewer at the end of the stream.
  std::string_view peek(std::size_t length) {
    if (end_ - begin_ < length && !at_end_) fill(std::max(length, chunk_bytes_));
    return text().substr(0, length);
  }

  /// Reads more, about as much again. False if nothing is left.
  bool grow() {
    const std::size_t before = end_ - begin_;
    return peek(before + std::max(before, chunk_bytes_)).size() > before;
  }

  void consume(std::size_t length) {
    begin_ += length;
    offset_ += length;
  }

  /// Undoes the consuming of these bytes, which were the last.
  void put_back(std::string_view bytes) {
    buffer_.insert(buffer_.begin() + static_cast<std::ptrdiff_t>(begin_), bytes.begin(),
                   bytes.end());
    end_ += bytes.size();
    offset_ -= bytes.size();
  }

  /// Where `text` starts in the stream.
  std::uint64_t offset() const { return offset_; }

 private:
  void fill(std::size_t length) {
    if (begin_ > 0) std::ranges::copy(text(), buffer_.begin());
    end_ -= begin_;
    begin_ = 0;
    buffer_.resize(length);
    end_ += stream_->read(std::span(buffer_).subspan(end_, length - end_));
    at_end_ = end_ < length;
  }

  ByteStream* stream_;
  std::size_t chunk_bytes_;
  std::vector<char> buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::uint64_t offset_ = 0;
  bool at_end_ = false;
};

}  // namespace stepwatch::trace_json

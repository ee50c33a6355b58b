#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>

namespace stepwatch {

/// Bytes that are read once, from start to end. Corrupt data throws Error.
class ByteStream {
 public:
  ByteStream() = default;
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  virtual ~ByteStream() = default;

  /// Fills `buffer`, or less of it at the end.
  virtual std::size_t read(std::span<char> buffer) = 0;

  /// Whether the end has been reached, and the encoding shows that more should have come.
  virtual bool was_cut() const = 0;
};

/// Bytes that are in memory.
class StringStream final : public ByteStream {
 public:
  explicit StringStream(std::string text) : text_(std::move(text)) {}

  std::size_t read(std::span<char> buffer) override {
    const std::size_t length = text_.copy(buffer.data(), buffer.size(), offset_);
    offset_ += length;
    return length;
  }
  bool was_cut() const override { return false; }

 private:
  std::string text_;
  std::size_t offset_ = 0;
};

/// Shows the first bytes of a stream before they are read.
class PeekedStream final : public ByteStream {
 public:
  PeekedStream(std::unique_ptr<ByteStream> inner, std::size_t length)
      : inner_(std::move(inner)), start_(length, '\0') {
    start_.resize(inner_->read(start_));
  }

  std::string& start() { return start_; }

  std::size_t read(std::span<char> buffer) override {
    const std::size_t length = start_.copy(buffer.data(), buffer.size());
    start_.erase(0, length);
    return length == buffer.size() ? length : length + inner_->read(buffer.subspan(length));
  }
  bool was_cut() const override { return inner_->was_cut(); }

 private:
  std::unique_ptr<ByteStream> inner_;
  std::string start_;
};

}  // namespace stepwatch

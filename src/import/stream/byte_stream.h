#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "base/file.h"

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

  /// After the end: whether the encoding shows that more should have come.
  virtual bool was_cut() const = 0;
};

/// A file's text as UTF-8 without a byte-order mark, whether or not it is gzipped or UTF-16.
/// `on_progress` is told how many bytes of the file itself each read took.
std::unique_ptr<ByteStream> open_text(const InputPath& file,
                                      std::function<void(std::uintmax_t)> on_progress);

/// Whether open_text might find a JSON object or array in a file that begins so.
bool may_hold_json(std::string_view start);

}  // namespace stepwatch

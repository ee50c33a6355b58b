#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "import/stream/files.h"

namespace stepwatch {

/// A file's text as UTF-8 without a byte-order mark, whether or not it is compressed or UTF-16.
std::unique_ptr<ByteStream> open_text(const InputPath& file, ProgressSink on_progress = nullptr);

/// All of it. Throws Error if it is cut short, or longer than `most_bytes`.
std::string read_text(const InputPath& file, std::size_t most_bytes);

/// Whether text that begins so might be a JSON object or array.
bool may_hold_json(std::string_view start);

}  // namespace stepwatch

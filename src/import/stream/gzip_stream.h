#pragma once

#include <memory>
#include <string_view>

#include "base/file.h"
#include "import/stream/byte_stream.h"

namespace stepwatch {

inline bool is_gzip(std::string_view start) { return start.starts_with("\x1F\x8B"); }

/// The inflated members of a gzip stream, one after another. Errors name `path`.
std::unique_ptr<ByteStream> gunzip(std::unique_ptr<ByteStream> compressed, const Path& path);

}  // namespace stepwatch

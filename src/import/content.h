#pragma once

#include <cstdint>

#include "base/file.h"

namespace stepwatch {

/// What a file holds, as far as its start tells. The name of a file says little about that.
enum class Content : std::uint8_t {
  /// There is no plain file.
  kNothing,
  /// Text that is not JSON, or a result of stepwatch's in any format.
  kReport,
  /// What `export` writes for Perfetto, which can also be read as a profile.
  kTimeline,
  kRecording,
  /// A trace, a profiler's database, or a file that belongs to one.
  kProfile,
  /// Other JSON, another database, binary data, or a file that cannot be read.
  kUnknown,
};

/// Follows links, and looks inside compression.
Content content_of(const Path& path);

}  // namespace stepwatch

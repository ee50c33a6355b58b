#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/file.h"

namespace stepwatch {

enum class Emphasis : std::uint8_t { kNone, kHeading, kFaint, kWarning, kError };

/// How text should look where it is going.
struct Terminal {
  std::size_t width = 120;
  std::size_t height = 24;
  bool has_colour = false;
  /// Whether a line can be redrawn.
  bool is_interactive = false;

  /// COLUMNS and NO_COLOR are honoured.
  static Terminal detect(int descriptor);
  /// For a file or, with an empty path, for standard output.
  static Terminal for_output(const Path& path);

  std::string paint(std::string_view text, Emphasis emphasis) const;
};

/// Breaks printable text at spaces into lines of at most `width` columns, each ending in a newline.
std::string wrap(std::string_view text, std::size_t width);

/// Shortens printable text to `width` columns by leaving out its middle.
std::string abbreviate(std::string_view text, std::size_t width);

}  // namespace stepwatch

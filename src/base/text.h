#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

namespace stepwatch {

inline bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> list) {
  return std::ranges::any_of(list, [&](std::string_view start) {
    // The first character spares most calls of memcmp.
    return start.empty() || (text.starts_with(start.front()) && text.starts_with(start));
  });
}

inline bool is_any_of(std::string_view text, std::initializer_list<std::string_view> list) {
  return std::ranges::find(list, text) != list.end();
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline bool contains_any(std::string_view text, std::initializer_list<std::string_view> list) {
  return std::ranges::any_of(list, [&](std::string_view part) { return contains(text, part); });
}

std::string ascii_lowercase(std::string_view text);

/// "1 rank", "2 ranks".
std::string counted(std::size_t count, std::string_view noun);

/// Of valid UTF-8.
std::u32string code_points(std::string_view text);

bool is_valid_utf8(std::string_view text);

/// `text` with U+FFFD in place of each byte that is not part of a UTF-8 character.
std::string to_valid_utf8(std::string_view text);

/// `text` with everything that could steer a terminal (control characters, changes of direction,
/// invalid bytes) written out as an escape such as `\x1b`. Characters in `keep` are left alone.
std::string to_printable(std::string_view text, std::string_view keep = {});

/// Terminal columns that printable `text` takes: two for a CJK character, none for an accent.
std::size_t display_width(std::string_view text);

/// The longest start, or end, of printable `text` that fits in `width` columns.
std::string_view fitting_prefix(std::string_view text, std::size_t width);
std::string_view fitting_suffix(std::string_view text, std::size_t width);

}  // namespace stepwatch

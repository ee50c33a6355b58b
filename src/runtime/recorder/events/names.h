#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <string_view>

#include "format/recording.h"

namespace stepwatch::recorder {

/// At most `most` bytes of `text`, without splitting a UTF-8 character.
inline std::string_view shorten(std::string_view text, std::size_t most) noexcept {
  if (text.size() <= most) [[likely]] {
    return text;
  }
  std::size_t length = most;
  while (length + 3 > most && (static_cast<unsigned char>(text[length]) & 0xc0) == 0x80) --length;
  return text.substr(0, length);
}

/// A name from the host, which may be null or of any length.
inline std::string_view name_from(const char* text, std::size_t length) noexcept {
  return text != nullptr ? shorten({text, length}, recording::kLongestName) : "";
}

inline std::size_t length_of(const char* text) noexcept {
  return text != nullptr ? ::strnlen(text, recording::kLongestName + 1) : 0;
}

inline std::string_view name_from(const char* text) noexcept {
  return name_from(text, length_of(text));
}

/// For a field that is all zeros.
template <std::size_t Size>
void fill(std::array<char, Size>& field, std::string_view text) {
  shorten(text, Size - 1).copy(field.data(), Size - 1);
}

}  // namespace stepwatch::recorder

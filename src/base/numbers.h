#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace stepwatch {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Whether so many events can have been counted. Sums of such counts do not overflow in practice.
constexpr bool is_count(std::int64_t count) { return count >= 0 && count <= std::int64_t{1} << 48; }

/// The decimal integer that is the whole of `text`.
inline std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

/// As parse_integer, but without a sign.
inline std::optional<std::int64_t> parse_digits(std::string_view text) {
  return text.starts_with('-') ? std::nullopt : parse_integer(text);
}

}  // namespace stepwatch

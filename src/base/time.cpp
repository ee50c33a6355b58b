#include "base/time.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace stepwatch {
namespace {

std::string_view take_digits(std::string_view& text) {
  std::size_t length = 0;
  while (length < text.size() && is_digit(text[length])) ++length;
  const std::string_view digits = text.substr(0, length);
  text.remove_prefix(length);
  return digits;
}

bool take(std::string_view& text, char c) {
  if (!text.starts_with(c)) return false;
  text.remove_prefix(1);
  return true;
}

std::optional<std::int64_t> take_exponent(std::string_view& text) {
  if (!take(text, 'e') && !take(text, 'E')) return 0;
  const bool negative = take(text, '-');
  if (!negative) take(text, '+');
  const std::string_view digits = take_digits(text);
  if (digits.empty()) return std::nullopt;
  constexpr std::int64_t kBeyondAnyTime = 1000;
  const auto size = std::min(parse_integer(digits).value_or(kBeyondAnyTime), kBeyondAnyTime);
  return negative ? -size : size;
}

}  // namespace

Nanos to_nanos(double time) {
  constexpr double kLimit = 0x1.fffffp61;  // Just below kMaxTime, which no double equals.
  return std::llround(std::clamp(time, -kLimit, kLimit));
}

[[gnu::flatten]] std::optional<Nanos> parse_microseconds(std::string_view text) {
  const bool negative = take(text, '-');
  const std::string_view whole = take_digits(text);
  const std::string_view fraction = take(text, '.') ? take_digits(text) : std::string_view{};
  const auto exponent = take_exponent(text);
  if (!exponent || !text.empty() || (whole.empty() && fraction.empty())) return std::nullopt;

  const auto digit = [&](std::size_t at) {
    if (at < whole.size()) return whole[at] - '0';
    return at - whole.size() < fraction.size() ? fraction[at - whole.size()] - '0' : 0;
  };
  const std::int64_t kept_digits = std::ssize(whole) + *exponent + 3;
  Nanos value = 0;
  constexpr std::int64_t kDigitsThatFit = 18;
  const std::int64_t plain = std::min({kept_digits, std::ssize(whole), kDigitsThatFit});
  std::int64_t i = 0;
  for (; i < plain; ++i) value = value * 10 + (whole[i] - '0');
  for (; i < kept_digits; ++i) {
    if (value > kMaxTime / 10) return std::nullopt;
    value = value * 10 + digit(i);
  }
  if (kept_digits >= 0 && digit(kept_digits) >= 5) ++value;
  if (value > kMaxTime) return std::nullopt;
  return negative ? -value : value;
}

}  // namespace stepwatch

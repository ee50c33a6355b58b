#include "base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include "base/text.h"

namespace stepwatch {

std::string format_duration(double nanoseconds, int digits) {
  if (std::abs(nanoseconds) < 999.5) return fmt::format("{:.0f} ns", nanoseconds);
  constexpr std::array kUnits = {"us", "ms", "s"};
  double value = nanoseconds;
  for (const char* unit : kUnits) {
    value /= 1000;
    for (int whole_digits = 1; whole_digits <= 3; ++whole_digits) {
      // Rounding can add a digit: 9.9996 is 10.00, not 10.000.
      const int decimals = std::max(0, digits - whole_digits);
      if (std::abs(value) < std::pow(10, whole_digits) - 0.5 * std::pow(10, -decimals)) {
        return fmt::format("{:.{}f} {}", value, decimals, unit);
      }
    }
  }
  return fmt::format("{:.0f} s", value);
}

std::string format_age(std::int64_t nanoseconds) {
  const std::int64_t seconds = nanoseconds / 1'000'000'000;
  if (seconds < 120) return format_duration(static_cast<double>(nanoseconds), 2);
  if (seconds < 7200) return fmt::format("{} min", seconds / 60);
  return fmt::format("{} h {} min", seconds / 3600, seconds / 60 % 60);
}

std::string format_bytes(double bytes) {
  if (std::abs(bytes) < 1024) return fmt::format("{:.4g} B", bytes);
  std::string_view prefixes = "KMGTPE";
  bytes /= 1024;
  for (; std::abs(bytes) >= 1024 && prefixes.size() > 1; prefixes.remove_prefix(1)) bytes /= 1024;
  const int decimals = (std::abs(bytes) < 99.95 ? 1 : 0) + (std::abs(bytes) < 9.995 ? 1 : 0);
  return fmt::format("{:.{}f} {}iB", bytes, decimals, prefixes.front());
}

std::optional<std::uint64_t> parse_bytes(std::string_view text) {
  double value = 0;
  const auto [rest, error] =
      std::from_chars(text.begin(), text.end(), value, std::chars_format::fixed);
  std::string unit = ascii_lowercase({rest, text.end()});
  std::erase(unit, ' ');
  if (!unit.empty() && unit != "b") {
    const std::size_t power = std::string_view("kmgt").find(unit.front());
    if (power == std::string_view::npos || !is_any_of(unit.substr(1), {"", "b", "i", "ib"})) {
      return std::nullopt;
    }
    value *= std::pow(unit.substr(1) == "b" ? 1000 : 1024, power + 1);
  }
  if (error != std::errc{} || std::isnan(value) || value < 0 || value >= 0x1p62)
    return std::nullopt;
  return static_cast<std::uint64_t>(value);
}

std::optional<std::int64_t> parse_duration(std::string_view text) {
  static const std::map<std::string_view, double> units = {
      {"ms", 1e6}, {"", 1e9}, {"s", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}};
  double value = 0;
  const auto [rest, error] =
      std::from_chars(text.begin(), text.end(), value, std::chars_format::fixed);
  const auto unit = units.find({rest, text.end()});
  if (error != std::errc{} || unit == units.end() || std::isnan(value) || value < 0 ||
      value * unit->second >= 0x1p62)
    return std::nullopt;
  return static_cast<std::int64_t>(value * unit->second);
}

std::string format_flops(double per_second) {
  std::string_view prefixes = "MGTPE";
  for (per_second /= 1e6; per_second >= 999.5 && prefixes.size() > 1; prefixes.remove_prefix(1))
    per_second /= 1000;
  const int decimals = (per_second < 99.95 ? 1 : 0) + (per_second < 9.995 ? 1 : 0);
  return fmt::format("{:.{}f} {}FLOP/s", per_second, decimals, prefixes.front());
}

std::optional<double> parse_flops(std::string_view text) {
  double value = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), value);
  std::string unit = ascii_lowercase({rest, text.end()});
  std::erase(unit, ' ');
  const std::size_t power =
      unit.empty() ? std::string::npos : std::string_view("gtp").find(unit.front());
  if (power != std::string::npos) {
    value *= std::pow(1000, power + 3);
    unit.erase(0, 1);
  }
  const bool is_sound = error == std::errc{} && std::isfinite(value) && value > 0 &&
                        is_any_of(unit, {"", "flop", "flops", "flop/s"});
  return is_sound ? std::optional(value) : std::nullopt;
}

std::string format_count(std::int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

}  // namespace stepwatch

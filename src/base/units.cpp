#include "base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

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

std::string format_count(std::int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

}  // namespace stepwatch

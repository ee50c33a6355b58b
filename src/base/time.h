#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

namespace stepwatch {

using Nanos = std::int64_t;

/// Importers admit only times within this of zero (the year 2116), so no difference overflows.
constexpr Nanos kMaxTime = (Nanos{1} << 62) - 1;

constexpr bool is_valid_time(Nanos time) { return time >= -kMaxTime && time <= kMaxTime; }

constexpr Nanos clamp_time(Nanos time) {
  if (time < -kMaxTime) return -kMaxTime;
  return time < kMaxTime ? time : kMaxTime;
}

/// Adds two durations, stopping at the limit of the type (292 years).
constexpr Nanos saturating_add(Nanos a, Nanos b) {
  Nanos sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  return a < 0 ? std::numeric_limits<Nanos>::min() : std::numeric_limits<Nanos>::max();
}

/// Adds to a total that stays unknown until some part of it is known.
constexpr void add_known(std::optional<Nanos>& total, std::optional<Nanos> part) {
  if (part) total = saturating_add(total.value_or(0), *part);
}

/// `end - start`, if both are known.
constexpr std::optional<Nanos> elapsed(std::optional<Nanos> start, std::optional<Nanos> end) {
  if (!start || !end) return std::nullopt;
  return *end - *start;
}

/// The half-open span [start, end).
struct Interval {
  Nanos start = 0;
  Nanos end = 0;

  constexpr Nanos length() const { return end - start; }
  constexpr bool contains(Nanos time) const { return start <= time && time < end; }
  constexpr bool contains(Interval other) const { return start <= other.start && other.end <= end; }
  friend constexpr auto operator<=>(const Interval&, const Interval&) = default;
};

/// The shortest interval that contains both.
constexpr Interval hull(std::optional<Interval> a, Interval b) {
  if (!a) return b;
  return {a->start < b.start ? a->start : b.start, a->end > b.end ? a->end : b.end};
}

/// A time that statistics gave, as a whole number within the range of times.
Nanos to_nanos(double time);

/// Converts a decimal number of microseconds ("12", "-0.5", "1.7e15") without passing through a
/// double. Digits below a nanosecond round half away from zero. Empty if `text` is no number or
/// the result is no valid time.
std::optional<Nanos> parse_microseconds(std::string_view text);

}  // namespace stepwatch

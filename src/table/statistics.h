#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "base/time.h"

namespace stepwatch {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

/// The value at position `fraction * (size - 1)` of values in ascending order, interpolated
/// linearly. There must be at least one.
template <class T>
double quantile(std::span<const T> sorted, double fraction) {
  const double position = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  const auto low = static_cast<double>(sorted[below]);
  if (below + 1 == sorted.size()) return low;
  const auto high = static_cast<double>(sorted[below + 1]);
  return low + (high - low) * (position - static_cast<double>(below));
}

/// There must be at least one value.
double median(std::vector<double> values);

/// The upper of two in the middle, so that no time passes through a double. There must be one.
Nanos exact_median(std::vector<Nanos> times);

/// 0 for no values.
double mean(std::span<const double> values);

/// The mean without the highest and lowest fifth. 0 for no values.
double trimmed_mean(std::vector<double> values);

/// The standard deviation of values whose outliers do not count. There must be at least one.
double robust_deviation(std::vector<double> values);

/// The logarithm of the number of ways to choose `k` of `n`.
double log_choose(double n, double k);

/// Exact statistics of a sample. Without values, all but the count and the sum is unknown.
struct Statistics {
  std::int64_t count = 0;
  double sum = 0;
  std::optional<double> mean;
  /// Divides by count - 1.
  std::optional<double> deviation;
  std::optional<double> min;
  std::optional<double> q1;
  std::optional<double> median;
  std::optional<double> q3;
  std::optional<double> max;
};

/// Sorts `values`.
Statistics describe(std::span<Nanos> values);

}  // namespace stepwatch

#include "table/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stepwatch {

double median(std::vector<double> values) {
  // Only the two in the middle need to be in their places.
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  if (middle != values.begin())
    std::iter_swap(std::max_element(values.begin(), middle), middle - 1);
  return quantile<double>(values, 0.5);
}

Nanos exact_median(std::vector<Nanos> times) {
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, middle);
  return *middle;
}

double mean(std::span<const double> values) {
  if (values.empty()) return 0;
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double trimmed_mean(std::vector<double> values) {
  std::ranges::sort(values);
  // With three or four values, one outlier must still not count.
  const auto cut = std::max<std::size_t>(values.size() / 5, values.size() > 2 ? 1 : 0);
  return mean(std::span(values).subspan(cut, values.size() - 2 * cut));
}

double robust_deviation(std::vector<double> values) {
  const double middle = median(values);
  for (double& value : values) value = std::abs(value - middle);
  return 1.4826 * median(std::move(values));
}

double log_choose(double n, double k) {
  return std::lgamma(n + 1) - std::lgamma(k + 1) - std::lgamma(n - k + 1);
}

Statistics describe(std::span<Nanos> values) {
  if (values.empty()) return {};
  if (!std::ranges::is_sorted(values)) std::ranges::sort(values);
  Nanos sum = 0;
  for (const Nanos value : values) sum = saturating_add(sum, value);
  const auto count = static_cast<double>(values.size());
  const double mean = static_cast<double>(sum) / count;
  double squares = 0;
  for (const Nanos value : values) {
    const double distance = static_cast<double>(value) - mean;
    squares += distance * distance;
  }
  return {.count = std::ssize(values),
          .sum = static_cast<double>(sum),
          .mean = mean,
          .deviation = count > 1 ? std::optional(std::sqrt(squares / (count - 1))) : std::nullopt,
          .min = static_cast<double>(values.front()),
          .q1 = quantile<Nanos>(values, 0.25),
          .median = quantile<Nanos>(values, 0.5),
          .q3 = quantile<Nanos>(values, 0.75),
          .max = static_cast<double>(values.back())};
}

}  // namespace stepwatch

#include "compat/msprof/outliers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

namespace stepwatch::msprof {
namespace {

/// Dixon's critical ratios at the 0.995 level, in thousandths, for 3 to 100 values.
constexpr std::size_t kFewestValues = 3;
constexpr std::array kCriticalRatios = {
    994, 920, 823, 744, 680, 723, 676, 638, 707, 675, 649, 672, 649, 629, 611, 595, 580,
    568, 556, 545, 536, 526, 519, 510, 503, 496, 489, 484, 478, 473, 468, 463, 458, 454,
    450, 446, 442, 439, 435, 432, 429, 425, 423, 420, 417, 414, 412, 409, 407, 405, 402,
    400, 398, 396, 394, 392, 391, 388, 387, 385, 383, 382, 380, 379, 377, 376, 374, 372,
    371, 370, 368, 368, 366, 365, 364, 363, 361, 360, 359, 358, 356, 356, 355, 353, 352,
    352, 351, 350, 349, 348, 347, 346, 345, 344, 344, 343, 341, 341};
static_assert(kFewestValues + kCriticalRatios.size() - 1 == 100);

bool passes_dixon(std::span<const Nanos> sorted) {
  const std::size_t n = sorted.size();
  if (std::set(sorted.begin(), sorted.end()).size() < 4) return false;
  const std::size_t neighbour = n <= 10 ? 1 : 2;
  const std::size_t ignored = (n > 7 ? 1 : 0) + (n > 13 ? 1 : 0);
  const auto gap = static_cast<double>(sorted[neighbour] - sorted.front());
  const auto span = static_cast<double>(sorted[n - 1 - ignored] - sorted.front());
  return span > 0 && gap / span > kCriticalRatios.at(n - kFewestValues) / 1000.0;
}

std::size_t count_beyond_three_sigma(std::span<const Nanos> sorted) {
  const auto n = static_cast<double>(sorted.size());
  double mean = 0;
  for (const Nanos value : sorted) mean += static_cast<double>(value) / n;
  double variance = 0;
  for (const Nanos value : sorted) variance += std::pow(static_cast<double>(value) - mean, 2) / n;
  const double reach = 3 * std::sqrt(variance);
  const std::size_t below = std::ranges::count_if(
      sorted, [&](Nanos value) { return static_cast<double>(value) < mean - reach; });
  return static_cast<double>(sorted.back()) > mean + reach ? std::max<std::size_t>(below, 1)
                                                           : below;
}

}  // namespace

std::size_t count_short_outliers(std::span<const Nanos> sorted) {
  if (sorted.size() >= kFewestValues + kCriticalRatios.size())
    return count_beyond_three_sigma(sorted);
  return passes_dixon(sorted) ? 1 : 0;
}

}  // namespace stepwatch::msprof

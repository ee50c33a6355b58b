#include "analysis/findings/two_levels.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "table/statistics.h"

namespace stepwatch {

TwoLevels fit_two_levels(const Excess& excess, std::size_t peer) {
  std::vector<std::pair<double, std::size_t>> values;
  double sum = 0;
  double squares = 0;
  for (std::size_t step = 0; step < excess.steps(); ++step) {
    const double value = excess.at(peer, step);
    if (std::isnan(value)) continue;
    values.emplace_back(value, step);
    sum += value;
    squares += value * value;
  }
  std::ranges::sort(values, std::greater{});

  const auto n = static_cast<double>(values.size());
  TwoLevels best;
  std::size_t best_count = 0;
  double high_sum = 0;
  // Each level needs two steps.
  for (std::size_t count = 1; count + 2 <= values.size(); ++count) {
    high_sum += values[count - 1].first;
    if (count < 2 || high_sum <= 0) continue;
    const auto k = static_cast<double>(count);
    const double height = high_sum / k;
    // Times without any noise would otherwise make every account certain.
    const double least_error = n * std::pow(height / 100, 2);
    const double error = std::max(squares - high_sum * height, least_error);
    const auto odds_over = [&](double other_error) {
      return (n - 1) / 2 * std::log(std::max(other_error, least_error) / error) - log_choose(n, k);
    };
    if (best_count > 0 && odds_over(squares) <= best.odds_over_none) continue;
    best = {.height = height,
            .floor = (sum - high_sum) / (n - k),
            .odds_over_none = odds_over(squares),
            .odds_over_constant = odds_over(squares - sum * sum / n)};
    best_count = count;
  }
  for (std::size_t i = 0; i < best_count; ++i) best.high.push_back({peer, values[i].second});
  std::ranges::sort(best.high, {}, &RankStep::step);
  return best;
}

bool is_peculiar(const TwoLevels& levels, const Excess& excess) {
  std::size_t elsewhere = 0;
  for (std::size_t peer = 0; peer < excess.peers() && 4 * elsewhere <= levels.high.size(); ++peer) {
    if (peer == levels.high.front().peer) continue;
    for (std::size_t step = 0; step < excess.steps(); ++step) {
      elsewhere += excess.at(peer, step) > levels.height / 2 ? 1 : 0;
    }
  }
  return 4 * elsewhere <= levels.high.size();
}

}  // namespace stepwatch

#include "analysis/findings/levels.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "table/statistics.h"

namespace stepwatch {
namespace {

constexpr std::size_t kLeastOnEachSide = 4;
/// The step at which to split is chosen freely, so it takes many standard errors.
constexpr double kErrorsOfRise = 5.5;

/// Where the series is best told as one level and then a higher one.
std::size_t find_split(std::vector<double> values) {
  // One long pause must not move the split.
  const std::vector<double> raw = values;
  for (std::size_t i = 1; i + 1 < raw.size(); ++i)
    values[i] = median({raw[i - 1], raw[i], raw[i + 1]});
  values.front() = values[1];
  values.back() = values[values.size() - 2];
  const auto n = static_cast<double>(values.size());
  const double overall = mean(values);
  std::size_t best = 0;
  double best_score = 0;
  double shortfall = 0;
  for (std::size_t split = 1; split < values.size(); ++split) {
    shortfall += overall - values[split - 1];
    const auto k = static_cast<double>(split);
    if (const double score = shortfall / std::sqrt(k * (n - k)); score > best_score) {
      best_score = score;
      best = split;
    }
  }
  return best;
}

}  // namespace

std::vector<double> values_at(std::span<const double> series, std::span<const std::size_t> rounds) {
  std::vector<double> values;
  for (const std::size_t round : rounds) {
    if (!std::isnan(series[round])) values.push_back(series[round]);
  }
  return values;
}

Rounds without(Rounds rounds, const Rounds& some) {
  std::erase_if(rounds, [&](std::size_t round) { return std::ranges::binary_search(some, round); });
  return rounds;
}

std::optional<std::size_t> find_rise(std::span<const double> series, const Rounds& rounds) {
  if (rounds.size() < 2 * kLeastOnEachSide) return std::nullopt;
  const std::size_t split = find_split(values_at(series, rounds));
  if (split < kLeastOnEachSide || rounds.size() - split < kLeastOnEachSide) return std::nullopt;
  const std::vector<double> before = values_at(series, std::span(rounds).first(split));
  const std::vector<double> after = values_at(series, std::span(rounds).subspan(split));
  std::vector<double> residuals;
  for (const std::vector<double>* side : {&before, &after}) {
    const double level = median(*side);
    for (const double value : *side) residuals.push_back(value - level);
  }
  const double rise = trimmed_mean(after) - trimmed_mean(before);
  // From few steps, the deviation itself is uncertain.
  // A steady climb is no noise.
  std::vector<double> changes;
  for (std::size_t i = 1; i < residuals.size(); ++i)
    changes.push_back(residuals[i] - residuals[i - 1]);
  const double error =
      std::min(robust_deviation(residuals), 1.5 * robust_deviation(std::move(changes))) *
      (1 + 4 / static_cast<double>(rounds.size())) *
      std::sqrt(1 / static_cast<double>(before.size()) + 1 / static_cast<double>(after.size()));
  const bool has_passed =
      median({after.end() - (kLeastOnEachSide - 1), after.end()}) < median(before) + rise / 2;
  if (rise < kLeastRise * trimmed_mean(after) || rise < kErrorsOfRise * error || has_passed)
    return std::nullopt;
  return split;
}

Rounds find_raised(std::span<const double> series, const Rounds& rounds) {
  const auto above = [&](const std::vector<double>& usual) {
    const double bar = median(usual) + std::max(0.1 * median(usual), 6 * robust_deviation(usual));
    Rounds raised;
    std::ranges::copy_if(rounds, std::back_inserter(raised),
                         [&](std::size_t round) { return series[round] > bar; });
    return raised;
  };
  std::vector<double> all = values_at(series, rounds);
  if (all.empty()) return {};
  Rounds raised = above(all);
  if (!raised.empty() || all.size() < 2 * kLeastOnEachSide) return raised;
  std::ranges::sort(all);
  const auto few = static_cast<std::ptrdiff_t>(std::max(kLeastOnEachSide, all.size() / 4));
  raised = above({all.begin(), all.begin() + few});
  const std::size_t low = all.size() - raised.size();
  return !raised.empty() && low > 0 && all[low] > 1.2 * all[low - 1] ? raised : Rounds();
}

}  // namespace stepwatch

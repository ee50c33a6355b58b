#include "analysis/findings/excess.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stepwatch {
namespace {

/// The chance of accusing anyone in a balanced group, were its noise normal.
constexpr double kFalseAlarms = 0.002;
/// A rank that is always slow exceeds its peers in this share of the steps.
constexpr double kConsistency = 0.8;
/// Healthy ranks differ a little for good. A slow one lies this many of their deviations out.
constexpr double kSpreads = 4;

void add_differences(std::span<const double> series, std::vector<double>& differences) {
  constexpr std::size_t kLongestLag = 4;
  for (std::size_t lag = 1; lag <= kLongestLag; ++lag) {
    for (std::size_t i = lag; i < series.size(); ++i) {
      differences.push_back(std::abs(series[i] - series[i - lag]));
    }
  }
}

/// A standard deviation from the lower quartile of the differences between nearby steps. That
/// needs no centre, and holds when a rank is slow in half of the steps.
double deviation_from(std::vector<double> differences) {
  if (differences.empty()) return 0;
  constexpr double kQuartileOfUnitNoise = 0.4506;
  const auto quartile = differences.begin() + std::ssize(differences) / 4;
  std::ranges::nth_element(differences, quartile);
  return *quartile / kQuartileOfUnitNoise;
}

/// A standard deviation from the tightest half of the values, so that the rest can be anything.
double deviation_of_tightest_half(std::vector<double> values) {
  constexpr double kHalfOfUnitNoise = 1.349;
  std::ranges::sort(values);
  const std::size_t span = (values.size() - 1) / 2;
  double shortest = values.back() - values.front();
  for (std::size_t i = span; i < values.size(); ++i) {
    shortest = std::min(shortest, values[i] - values[i - span]);
  }
  return shortest / kHalfOfUnitNoise;
}

}  // namespace

Excess::Excess(PeerTimes times, const std::vector<bool>& suspect)
    : times_(std::move(times)), excess_(peers(), std::vector(steps(), kUnknown)) {
  for (std::size_t step = 0; step < steps(); ++step) compare_step(step, suspect);
  std::vector<double> differences;
  for (std::size_t peer = 0; peer < peers(); ++peer) {
    const std::vector<double> series = of(peer);
    typical_.push_back(trimmed_mean(series));
    add_differences(series, differences);
  }
  const auto freedom = static_cast<double>((peers() - 1) * std::max<std::size_t>(steps() - 1, 1));
  noise_ = deviation_from(std::move(differences)) * (1 + 4 / freedom);
  spread_ = deviation_of_tightest_half(typical_);
}

void Excess::compare_step(std::size_t step, const std::vector<bool>& suspect) {
  const auto is_reference = [&](std::size_t peer) { return suspect.empty() || !suspect[peer]; };
  std::vector<double> sorted;
  for (std::size_t peer = 0; peer < peers(); ++peer) {
    if (is_reference(peer) && !std::isnan(times_[peer][step])) sorted.push_back(times_[peer][step]);
  }
  std::ranges::sort(sorted);
  for (std::size_t peer = 0; peer < peers(); ++peer) {
    const double time = times_[peer][step];
    if (std::isnan(time)) continue;
    const std::size_t own = is_reference(peer)
                                ? std::ranges::lower_bound(sorted, time) - sorted.begin()
                                : sorted.size();
    const std::size_t others = sorted.size() - (is_reference(peer) ? 1 : 0);
    if (others == 0) continue;
    const auto other = [&](std::size_t i) { return sorted[i < own ? i : i + 1]; };
    excess_[peer][step] = time - (other((others - 1) / 2) + other(others / 2)) / 2;
  }
}

std::vector<double> Excess::at(std::span<const RankStep> spots) const {
  std::vector<double> known;
  for (const RankStep spot : spots) {
    if (!std::isnan(at(spot.peer, spot.step))) known.push_back(at(spot.peer, spot.step));
  }
  return known;
}

std::vector<double> Excess::of(std::size_t peer) const {
  std::vector<double> known = excess_[peer];
  std::erase_if(known, [](double value) { return std::isnan(value); });
  return known;
}

double Excess::error(std::size_t peer) const {
  // Trimming costs a little precision. A peer's own noise counts where it is clearly the larger.
  constexpr double kCostOfTrimming = 1.1;
  constexpr double kWeightOfOwnNoise = 0.6;
  const std::vector<double> series = of(peer);
  std::vector<double> differences;
  add_differences(series, differences);
  const double noise = std::max(noise_, kWeightOfOwnNoise * deviation_from(std::move(differences)));
  return kCostOfTrimming * noise / std::sqrt(std::max(1.0, static_cast<double>(series.size())));
}

bool Excess::is_always_high(std::size_t peer, double least, std::size_t tests) const {
  if (typical(peer) < std::max(least, kSpreads * spread_)) return false;
  const std::vector<double> series = of(peer);
  const auto high = std::ranges::count_if(series, [](double value) { return value > 0; });
  if (static_cast<double>(high) < kConsistency * static_cast<double>(series.size())) return false;
  // The normal tail beyond z is about exp(-z^2 / 2) / 10 where it matters here.
  const double z = std::sqrt(2 * std::log(static_cast<double>(tests) / kFalseAlarms / 10));
  return typical(peer) > z * error(peer);
}

}  // namespace stepwatch

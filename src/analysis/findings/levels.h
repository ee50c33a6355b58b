#pragma once

#include <optional>
#include <span>
#include <vector>

/// Where a time for each round leaves its usual level.
namespace stepwatch {

/// In order.
using Rounds = std::vector<std::size_t>;

/// Of a step.
constexpr double kLeastRise = 0.04;

/// The known ones.
std::vector<double> values_at(std::span<const double> series, std::span<const std::size_t> rounds);

Rounds without(Rounds rounds, const Rounds& some);

/// The place in `rounds` from which the series stays higher, beyond its noise.
std::optional<std::size_t> find_rise(std::span<const double> series, const Rounds& rounds);

/// The rounds that lie far above the usual level. If most do, there must be a clear gap below them.
Rounds find_raised(std::span<const double> series, const Rounds& rounds);

}  // namespace stepwatch

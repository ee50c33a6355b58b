#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace stepwatch {

struct Choice {
  std::uint32_t column = 0;
  /// Not negative.
  double cost = 0;
};

/// Gives each row one of its choices, and each column to one row at most, at the least total cost.
/// A row that gets none costs `cost_of_none`.
std::vector<std::optional<std::uint32_t>> assign(std::span<const std::vector<Choice>> rows,
                                                 std::size_t columns, double cost_of_none);

}  // namespace stepwatch

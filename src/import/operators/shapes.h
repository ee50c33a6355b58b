#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch {

using Shape = std::vector<std::int64_t>;
/// One for each argument of an operator. It is empty for what is no tensor, or has no dimensions.
using Shapes = std::vector<Shape>;

/// Reads PyTorch's `[[8, 64], [], [64]]` or Ascend's `8,64;;64`. The tensors of a list count as
/// arguments. Any other text has no shapes.
Shapes parse_shapes(std::string_view text);

/// The first 32 that are not empty, as `[[8, 64], [64]]`. Empty if there is none.
std::string format_shapes(std::span<const Shape> shapes);

}  // namespace stepwatch

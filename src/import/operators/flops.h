#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "import/operators/shapes.h"
#include "model/profile.h"

/// How much arithmetic matrix products, convolutions and attention do. Causal attention counts
/// half, as FlashAttention's authors count it.
namespace stepwatch {

/// What a file tells of one call.
struct Operands {
  Shapes shapes;
  /// The arguments that are no tensors, such as `True` or `[2, 2]`, each in its place. Only newer
  /// releases of PyTorch write them.
  std::span<const std::string> values;
  /// Of a convolution, the tensor that is not among its inputs, if other calls have shown it.
  Shape lacking;
};

struct Formula {
  std::string_view name;
  std::optional<Flops> (*count)(const Operands&, const Formula&) = nullptr;
  /// The tensors that define the work are so many, from this argument on.
  std::size_t first = 0;
  std::size_t tensors = 0;
  /// The argument that says whether attention is causal.
  std::size_t causal = 0;
  bool is_backward = false;
};

/// Null for any other operator.
const Formula* find_formula(std::string_view operator_name);

/// For a kernel of CANN, by its type and its own shapes.
std::optional<Flops> count_ascend_kernel(std::string_view type, const Shapes& inputs,
                                         const Shapes& outputs);

}  // namespace stepwatch

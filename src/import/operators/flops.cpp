#include "import/operators/flops.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/numbers.h"
#include "base/text.h"

namespace stepwatch {
namespace {

/// The backward pass computes the scores again, and so has five products for the forward's two.
constexpr double kAttentionBackward = 2.5;
/// A last dimension up to this is that of a head.
constexpr std::int64_t kWidestHead = 256;

double real(std::int64_t size) { return static_cast<double>(size); }

/// Of the dimensions from `first` on.
double elements(const Shape& shape, std::size_t first = 0) {
  double count = 1;
  for (std::size_t i = first; i < shape.size(); ++i) count *= real(shape[i]);
  return count;
}

std::optional<Flops> flops_of(double multiply_adds, bool is_upper_bound = false) {
  if (std::isnan(multiply_adds) || multiply_adds <= 0 || multiply_adds >= 0x1p61)
    return std::nullopt;
  return Flops{std::llround(2 * multiply_adds), is_upper_bound};
}

const Shape& shape_at(const Shapes& shapes, std::size_t place) {
  static const Shape none;
  return place < shapes.size() ? shapes[place] : none;
}

std::string_view value_at(const Operands& call, std::size_t place) {
  return place < call.values.size() ? std::string_view(call.values[place]) : "";
}

/// The last two tensors of the formula are the factors.
std::optional<Flops> matrix_product(const Operands& call, const Formula& formula) {
  const Shape& left = shape_at(call.shapes, formula.tensors - 2);
  const Shape& right = shape_at(call.shapes, formula.tensors - 1);
  if (left.empty() || right.empty()) return std::nullopt;
  if (left.back() != right[right.size() < 2 ? 0 : right.size() - 2]) return std::nullopt;
  return flops_of(elements(left) * (right.size() < 2 ? 1 : real(right.back())));
}

/// The weight is applied once at each place of the smaller side: the output or, if the convolution
/// is transposed, the input. That side has as many channels as the weight's first dimension.
double convolve(const Shape& smaller, const Shape& weight) {
  return smaller.size() == weight.size() && weight.size() > 2 && smaller[1] == weight[0]
             ? elements(smaller) * elements(weight, 1)
             : 0;
}

/// Of (input, weight, bias, stride, padding, dilation). Empty if those are not given.
Shape output_of_convolution(const Operands& call) {
  const Shape& weight = shape_at(call.shapes, 1);
  Shape output = shape_at(call.shapes, 0);
  if (output.size() != weight.size() || weight.size() < 3) return {};
  output[1] = weight[0];
  for (std::size_t i = 2; i < output.size(); ++i) {
    const auto setting = [&](std::size_t place) {
      const Shape all = shape_at(parse_shapes(value_at(call, place)), 0);
      return all.empty() ? 0 : real(all[std::min(i - 2, all.size() - 1)]);
    };
    if (setting(3) == 0) return {};
    const double reach = setting(5) * (real(weight[i]) - 1) + 1;
    output[i] = to_nanos(std::floor((real(output[i]) + 2 * setting(4) - reach) / setting(3)) + 1);
  }
  return output;
}

/// Without its settings, the side that fits the weight and is the smaller.
double convolve_either(const Shape& input, const Shape& output, const Shape& weight) {
  const double forth = convolve(output, weight);
  const double back = convolve(input, weight);
  return forth > 0 && back > 0 ? std::min(forth, back) : std::max(forth, back);
}

std::optional<Flops> convolution(const Operands& call, const Formula&) {
  const Shape& input = shape_at(call.shapes, 0);
  const Shape& weight = shape_at(call.shapes, 1);
  if (value_at(call, 6) == "True") return flops_of(convolve(input, weight));
  if (const Shape output = output_of_convolution(call); !output.empty())
    return flops_of(convolve(output, weight));
  if (call.lacking.empty()) return std::nullopt;
  return flops_of(convolve_either(input, call.lacking, weight));
}

/// Of (gradient, input, weight, ..., transposed, ..., which gradients are wanted).
std::optional<Flops> convolution_backward(const Operands& call, const Formula&) {
  const Shape& weight = shape_at(call.shapes, 2);
  const std::string_view is_transposed = value_at(call, 7);
  const double once =
      is_transposed.empty()
          ? convolve_either(shape_at(call.shapes, 1), shape_at(call.shapes, 0), weight)
          : convolve(shape_at(call.shapes, is_transposed == "True" ? 1 : 0), weight);
  const std::string_view wanted = value_at(call, 10);
  const bool is_one = starts_with_any(wanted, {"[False, True", "[True, False"});
  return flops_of(wanted.starts_with("[False, False") ? 0 : (is_one ? 1 : 2) * once,
                  wanted.empty());
}

/// Before PyTorch 1.11, each gradient had an operator of its own.
std::optional<Flops> one_gradient(const Operands& call, const Formula& formula) {
  const bool is_of_weight = formula.name.ends_with("weight");
  return flops_of(
      convolve(shape_at(call.shapes, 1), is_of_weight ? call.lacking : shape_at(call.shapes, 2)));
}

/// `kSequence` is the dimension of the keys that counts them.
template <std::size_t kSequence>
std::optional<Flops> attention(const Operands& call, const Formula& formula) {
  const Shape& queries = shape_at(call.shapes, formula.first);
  const Shape& keys = shape_at(call.shapes, formula.first + 1);
  const Shape& values = shape_at(call.shapes, formula.first + 2);
  if (queries.size() != 4 || keys.size() != 4 || values.size() != 4) return std::nullopt;
  const double scores = elements(queries) / real(queries[3]) * real(keys[kSequence]);
  const double width = real(queries[3]) + real(values[3]);
  const double all = scores * (formula.is_backward ? 2 * width + real(queries[3]) : width);
  const std::string_view is_causal = value_at(call, formula.causal);
  // Libraries align the mask in different ways where the two lengths differ.
  const bool is_half = is_causal == "True" && queries[kSequence] == keys[kSequence];
  const bool has_window =
      formula.name.starts_with("flash_attn") && value_at(call, formula.causal + 1) != "-1";
  return flops_of(is_half ? all / 2 : all, has_window || (!is_half && is_causal != "False"));
}

/// The layout is not given: BNSD, BSND, BSH or SBH. The sequence is the longer of the two that it
/// can be. In the packed layout TND, nothing tells how long the sequences are.
std::optional<Flops> attention_on_ascend(const Shapes& shapes, bool is_backward) {
  const Shape& keys = shape_at(shapes, 1);
  if (keys.size() != 4 && (keys.size() != 3 || keys.back() <= kWidestHead)) return std::nullopt;
  const double sequence = real(std::max(keys[keys.size() - 3], keys[keys.size() - 2]));
  return flops_of(2 * elements(shapes.front()) * sequence * (is_backward ? kAttentionBackward : 1),
                  true);
}

std::optional<Flops> fusion_attention(const Operands& call, const Formula& formula) {
  return attention_on_ascend(call.shapes, formula.is_backward);
}

constexpr auto kFormulas = std::to_array<Formula>({
    {"aten::mm", matrix_product, 0, 2},
    {"aten::bmm", matrix_product, 0, 2},
    {"aten::mv", matrix_product, 0, 2},
    {"aten::_int_mm", matrix_product, 0, 2},
    {"aten::_scaled_mm", matrix_product, 0, 2},
    {"aten::addmm", matrix_product, 0, 3},
    {"aten::addmm_", matrix_product, 0, 3},
    {"aten::_addmm_activation", matrix_product, 0, 3},
    {"aten::addmv", matrix_product, 0, 3},
    {"aten::addbmm", matrix_product, 0, 3},
    {"aten::baddbmm", matrix_product, 0, 3},
    {"aten::convolution", convolution, 0, 2},
    {"aten::convolution_backward", convolution_backward, 0, 3},
    {"aten::cudnn_convolution_backward_input", one_gradient, 0, 3},
    {"aten::cudnn_convolution_backward_weight", one_gradient, 0, 3},
    {"aten::_scaled_dot_product_flash_attention", attention<2>, 0, 3, 4},
    {"aten::_scaled_dot_product_efficient_attention", attention<2>, 0, 3, 6},
    {"aten::_scaled_dot_product_cudnn_attention", attention<2>, 0, 3, 6},
    {"aten::_scaled_dot_product_flash_attention_backward", attention<2>, 1, 3, 11, true},
    {"aten::_scaled_dot_product_efficient_attention_backward", attention<2>, 1, 3, 11, true},
    {"aten::_scaled_dot_product_cudnn_attention_backward", attention<2>, 1, 3, 14, true},
    {"flash_attn::_flash_attn_forward", attention<1>, 0, 3, 5},
    {"flash_attn::_flash_attn_backward", attention<1>, 1, 3, 11, true},
    {"npu::npu_fusion_attention", fusion_attention, 0, 3},
    {"npu::npu_fusion_attention_grad", fusion_attention, 0, 3, 0, true},
});

/// Either factor may be transposed or tiled, but their sizes and the result's tell the inner
/// length.
std::optional<Flops> ascend_product(const Shape& left, const Shape& right, const Shape& result) {
  if (left.size() < 2 || right.size() < 2 || result.size() < 2) return std::nullopt;
  if (result.size() == 2 || left.size() != result.size())
    return flops_of(std::sqrt(elements(left) * elements(right) * elements(result)));
  return flops_of(elements(result) * elements(left, left.size() - 2) /
                  real(result[result.size() - 2]));
}

/// In the layout NC1HWC0, whose channels are padded.
std::optional<Flops> ascend_convolution(const Shape& output, const Shape& weight) {
  if (output.size() != 5 || weight.empty()) return std::nullopt;
  return flops_of(real(output[0]) * real(output[2]) * real(output[3]) * elements(weight), true);
}

}  // namespace

const Formula* find_formula(std::string_view operator_name) {
  const auto* found = std::ranges::find(kFormulas, operator_name, &Formula::name);
  return found != kFormulas.end() ? found : nullptr;
}

std::optional<Flops> count_ascend_kernel(std::string_view type, const Shapes& inputs,
                                         const Shapes& outputs) {
  const Shape& output = shape_at(outputs, 0);
  if (is_any_of(type, {"MatMul", "MatMulV2", "MatMulV3"}) ||
      (type.starts_with("BatchMatMul") && shape_at(inputs, 0).size() == output.size()))
    return ascend_product(shape_at(inputs, 0), shape_at(inputs, 1), output);
  if (type == "Conv2D") return ascend_convolution(output, shape_at(inputs, 1));
  if (type == "Conv2DBackpropInput")
    return ascend_convolution(shape_at(inputs, 2), shape_at(inputs, 1));
  if (type == "Conv2DBackpropFilter") return ascend_convolution(shape_at(inputs, 2), output);
  if (is_any_of(type, {"FlashAttentionScore", "FlashAttentionScoreGrad"}))
    return attention_on_ascend(inputs, type.ends_with("Grad"));
  return std::nullopt;
}

}  // namespace stepwatch

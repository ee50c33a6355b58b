#pragma once

#include <array>
#include <string_view>

/// The kernels of a transformer's layer.
namespace stepwatch::sim {

struct LayerKernel {
  std::string_view forward;
  std::string_view backward;
  /// Of the layer's time.
  double share = 0;
  /// In the length of the sequence.
  bool is_quadratic = false;
};

constexpr LayerKernel kNorm{"void at::native::vectorized_layer_norm_kernel<c10::BFloat16, float>",
                            "void at::native::layer_norm_grad_input_kernel<c10::BFloat16, float>",
                            0.03};
constexpr std::string_view kGemm = "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64";
constexpr std::string_view kGemmGradient =
    "sm90_xmma_gemm_bf16bf16_bf16f32_f32_nt_n_tilesize128x256x64";

constexpr auto kAttention = std::to_array<LayerKernel>({
    kNorm,
    {kGemm, kGemmGradient, 0.18},
    {"void flash_fwd_kernel<Flash_fwd_kernel_traits<128, 128, 64, 4>>",
     "void flash_bwd_dq_dk_dv_loop_seqk_parallel_kernel<Flash_bwd_kernel_traits<128, 64, 128, 8>>",
     0.15, true},
    {kGemm, kGemmGradient, 0.07},
});

/// What follows the layer's second norm.
constexpr auto kMlp = std::to_array<LayerKernel>({
    {kGemm, kGemmGradient, 0.25},
    {"void at::native::vectorized_elementwise_kernel<4, at::native::GeluCUDAKernelImpl>",
     "void at::native::vectorized_elementwise_kernel<4, at::native::GeluBackwardCUDAKernelImpl>",
     0.04},
    {kGemm, kGemmGradient, 0.25},
});

constexpr int kKernelsPerLayer = kAttention.size() + 1 + kMlp.size();

}  // namespace stepwatch::sim

#include "model/communication_kernels.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/numbers.h"
#include "base/pattern.h"

namespace stepwatch {
namespace {

struct Family {
  /// Searched for in the function's name with its namespaces, such as `vllm::cross_device_reduce`.
  std::string_view expression;
  /// The project and the files that define such kernels.
  std::string_view source;
};

// clang-format off
constexpr auto kCommunication = std::to_array<Family>({
    {R"(^(nccl|rccl|hccl|mccl)|(nccl|rccl|mccl)(Dev)?Kernel|rccl_main_kernel)",
     "NCCL and RCCL, src/device; HCCL on MTIA; the MCCLs of MetaX and Moore Threads"},
    {R"(mscclKernel|^mscclpp::)",
     "RCCL, src/device/msccl_kernel_impl.h; MSCCL++"},
    {R"((^|::)oneccl_)",
     "oneCCL, src/coll/algorithms/*/sycl"},
    {R"(nvshmemi?_|(barrier|sync|alltoall|broadcast|fcollect|rdxn|reducescatter)_on_stream_kernel)",
     "NVSHMEM, src/host/stream"},
    // Such as oneShotAllReduceKernel, allreduce_fusion_kernel_oneshot_lamport and allreduce7.
    {R"(((?<![A-Za-z])all_?|All)[Rr]educe\w*$)",
     "TensorRT-LLM, kernels/customAllReduceKernels.cu and kernels/communicationKernels; "
     "FlashInfer, include/flashinfer/comm; vLLM, csrc/quickreduce; SGLang, csrc/allreduce; "
     "PyTorch, c10d/symm_mem/CUDASymmetricMemoryOps.cu; AITER; MSCCL++"},
    {R"(cross_device_(reduce|store))",
     "vLLM, csrc/custom_all_reduce.cuh, and its copies in SGLang, FlashInfer and AITER"},
    {R"(^(aiter|sglang|vllm)::_?(all_?gather|reduce_scatter)|^_all_gather_kernel_inner)",
     "AITER, csrc/include/custom_all_reduce.cuh; SGLang"},
    {R"(rmsNormLamport|moeA2A(Dispatch|Combine)|moeAllToAll|allToAllMetadata|computeCountAndIndice)",
     "TensorRT-LLM, kernels/communicationKernels and kernels/moePrepareKernels.cu; FlashInfer"},
    {R"(userbuffers_fp16_sum|kuserbuffers_(push|pull))",
     "Transformer Engine, comm_gemm_overlap/userbuffers/userbuffers.cu; TensorRT-LLM"},
    {R"((^|::|_)multimem_|^c10d::(symmetric_memory|intra_node_comm)::|_symm_mem_barrier)",
     "PyTorch, c10d/symm_mem/CUDASymmetricMemory.cu and CUDASymmetricMemoryOps.cu"},
    {R"((^|::)(allToAllV|exchangeSplitAndOffset)|^c10d::nvshmem_extension::)",
     "PyTorch, c10d/symm_mem/nvshmem_extension.cu"},
    // The inner namespaces are those of the first layout, which its forks have kept.
    {R"((^|::)(deep_ep|intranode|internode|internode_ll)::(\w+::)*\w*(dispatch|combine|notify|barrier|clean_low_latency|send|recv|fetch|all_gather|reduce_scatter))",
     "DeepEP: deep_ep::intranode and its like, deep_ep::legacy, deep_ep::elastic and deep_ep::ep"},
    {R"(^hybrid_ep::(dispatch|combine|device_sync)|^ag_nvl_kernel)",
     "DeepEP, csrc/hybrid_ep"},
    {R"(Ep(Dispatch|Combine)(Int(ra|er)Node|SyncBarrier)|^deep_gemm::\w+_mega_moe_impl)",
     "MORI, src/ops/dispatch_combine; DeepGEMM"},
    {R"((?i:(^|_|aclnn)(Inplace|Quant|Grouped|Batch)*(Matmul(ReduceScatter|AlltoAll)|(AlltoAllv?|AllGather)+(Quant|Grouped|Batch)*Matmul)))",
     "CANN ops-transformer, mc2"},
    {R"(MoeDistribute(Dispatch|Combine)|DistributeBarrier|AttentionToFFN|FFNToAttention|^MegaMoe)",
     "CANN ops-transformer, mc2"},
    {R"(Moe(Dispatch|Combine)Normal|MoeLowLatency|NotifyDispatch|Dispatch(FFN|Gmm)Combine|FusedDeepMoe)",
     "vllm-ascend and sgl-kernel-npu, csrc"},
    {R"(^aiv_(all_|reduce_scatter|broadcast)|^Lc[ca]l[A-Z]|(^Hccl\w*|^allreduce|^allgather|^reducescatter|^alltoallv?|Mc2)AicpuKernel)",
     "HCCL's kernels for the vector cores and the AI CPU; LCCL"},
});

/// These match above, but never leave their device.
constexpr auto kLocal = std::to_array<Family>({
    {R"(^triton_[a-z]{3}_fused)",
     "Inductor, which names a kernel after all the operators that it came from"},
    {R"(get_dispatch_layout|_(epilogue|prologue)\w*$)",
     "DeepEP"},
    {R"(nvshmemi_init_|lamport_initialize)",
     "the set-up of NVSHMEM and TensorRT-LLM"},
});
// clang-format on

template <std::size_t kCount>
Patterns any_of(const std::array<Family, kCount>& families) {
  std::string all;
  for (const Family& family : families) all.append(all.empty() ? "" : "|") += family.expression;
  return Patterns::for_speed(all);
}

/// ROCm leaves a name mangled if its demangler does not know one of the types.
std::string function_of_mangled(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of("_ZNL"), name.size()));
  std::string function;
  while (!name.empty() && is_digit(name.front())) {
    const std::size_t digits = std::ranges::find_if_not(name, is_digit) - name.begin();
    const std::string_view part =
        name.substr(digits, parse_digits(name.substr(0, digits)).value_or(0));
    if (!part.starts_with("_GLOBAL__N")) function.append(function.empty() ? "" : "::") += part;
    name.remove_prefix(digits + part.size());
  }
  return function;
}

/// Without its arguments, since a local kernel can take a library's types.
std::string function_of(std::string_view name) {
  if (name.starts_with("_Z")) return function_of_mangled(name);
  if (name.starts_with("void ")) name.remove_prefix(name.find(' ') + 1);
  std::string function(name);
  for (const std::string_view unnamed : {"(anonymous namespace)::", "<unnamed>::"}) {
    if (const auto at = function.find(unnamed); at != std::string::npos)
      function.erase(at, unnamed.size());
  }
  constexpr std::size_t kLongestFunction = 256;
  function.resize(std::min({function.find_first_of("<( ."), function.size(), kLongestFunction}));
  return function;
}

}  // namespace

bool is_communication_kernel(std::string_view name) {
  static const Patterns communication = any_of(kCommunication);
  static const Patterns local = any_of(kLocal);
  const std::string function = function_of(name);
  return communication.found_in(function) && !local.found_in(function);
}

bool is_part_of_collective(std::string_view name) {
  return name.starts_with("aiv_") || name.ends_with("AicpuKernel");
}

}  // namespace stepwatch

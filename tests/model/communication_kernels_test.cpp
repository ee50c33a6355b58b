#include "model/communication_kernels.h"

#include <gtest/gtest.h>

namespace stepwatch {
namespace {

TEST(CommunicationKernels, AreKnownForEachLibrary) {
  for (const char* name : {
           "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)",
           "ncclSymkDevKernel_AllReduce_RSxLD_AGxST_sum_bf16(ncclSymkDevWorkArgs4K)",
           "void rccl_main_kernel<true>(ncclDevComm*)",
           "mscclKernel_Sum_hip_bfloat16_Simple_false(ncclDevComm*, mscclAlgo*, mscclWork*)",
           "void mscclpp::collective::allgatherFullmesh2<true>(void*)",
           "mcclKernel_SendRecv_RING_SIMPLE_Sum_int8_t",
           "oneccl_reduce_base<float, 2, 16, 1, 1, 2>",
           "void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int, int)",
           "nvshmemi_proxy_rma_entrypoint",
           "void vllm::cross_device_reduce_1stage<__nv_bfloat16, 2>(vllm::RankData*)",
           "void sglang::cross_device_reduce_2stage<__half, 8>(sglang::RankData*)",
           "void quickreduce::allreduce_prototype_twoshot<AllReduceTwoshot<__half>, __half>()",
           "_ZN5aiter26cross_device_reduce_2stageIDF16bLi8ELb0EEEvPNS_8RankDataES2_",
           "void aiter::allgather_vec<float, 8>() [clone .kd]",
           "void tensorrt_llm::kernels::oneShotAllReduceKernel<__half, 4>(AllReduceParams)",
           "void tensorrt_llm::_v1::kernels::moe_comm::moeA2ADispatchKernel<8>(int)",
           "void flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel_oneshot_lamport<1>()",
           "void flashinfer::trtllm_mnnvl_allreduce::rmsNormLamport<float>(float*)",
           "void (anonymous namespace)::two_shot_all_reduce_kernel_inplace<c10::BFloat16, 16>()",
           "void <unnamed>::multimem_all_gather_kernel<(int)16>(char*)",
           "c10d::symmetric_memory::barrier_kernel(unsigned int**, int)",
           "void deep_ep::intranode::notify_dispatch<4>(int const*, int*)",
           "void deep_ep::legacy::internode_ll::combine<false, 7168>(void*)",
           "void deep_ep::elastic::hybrid_dispatch_impl<8>(void*)",
           "void deep_ep::comm::barrier_impl<8>(ncclDevComm_t)",
           "MoeDistributeDispatchV2",
           "aclnnMoeDistributeCombineV2_MoeDistributeCombineV2_MoeDistributeCombineV2",
           "MatmulAllReduce",
           "AllGatherMatmulV2",
           "MatmulReduceScatter",
           "AlltoAllvGroupedMatMul",
           "GroupedMatMulAlltoAllv",
           "DispatchFFNCombine",
           "allgatherAicpuKernel",
       }) {
    EXPECT_TRUE(is_communication_kernel(name)) << name;
  }
}

TEST(CommunicationKernels, DoNotIncludeTheirLookalikes) {
  for (const char* name : {
           "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float>>(int)",
           "void flash::flash_fwd_splitkv_combine_kernel<8>(Flash_fwd_params)",
           "void splitKreduce_kernel<32, 16, int>(int)",
           "void small_reduce_kernel<float>(float*)",
           "combine",
           "void vllm::moe::moe_sum_kernel<c10::BFloat16, 8>(int)",
           "triton_poi_fused_add_all_reduce_0",
           "void aiter::local_device_load_rmsnorm<float>(aiter::RankSignals, ncclComm*)",
           "void flashinfer::trtllm_allreduce::lamport_initialize_kernel<float>(float*)",
           "void deep_ep::layout::get_dispatch_layout<256, 4, 8>(long const*)",
           "void deep_ep::internode::get_dispatch_layout<256, 32, 8>(long const*)",
           "void deep_ep::elastic::combine_reduce_epilogue_impl<8>(void*)",
           "void tensorrt_llm::kernels::moe_comm::moeA2APrepareCombineKernel<8>(int)",
           "void at::native::_scatter_gather_elementwise_kernel<128, 4>(int)",
           "aclnnAll_ReduceAll_ReduceAll",
           "aclnnGroupedMatmulV4_GroupedMatmul_GroupedMatmul",
           "MoeFinalizeRoutingV2",
           "BroadcastTo",
           "_ZN99999999999999999999999x",
           "",
       }) {
    EXPECT_FALSE(is_communication_kernel(name)) << name;
  }
}

}  // namespace
}  // namespace stepwatch

#include "sim/trace.h"

#include <array>

namespace stepwatch::sim {

const OperationNames& names_of(Operation operation) {
  constexpr std::string_view kSendRecv = "ncclDevKernel_SendRecv(ncclDevKernelArgsStorage<4096ul>)";
  static constexpr auto kNames = std::to_array<OperationNames>({
      {"allreduce", "nccl:all_reduce",
       "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "allReduce"},
      {"_allgather_base", "nccl:_all_gather_base",
       "ncclDevKernel_AllGather_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "allGather"},
      {"_reduce_scatter_base", "nccl:_reduce_scatter_base",
       "ncclDevKernel_ReduceScatter_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)",
       "reduceScatter"},
      {"all_to_allv", "nccl:all_to_all", kSendRecv, "alltoallv"},
      {"send", "nccl:send", kSendRecv, "send"},
      {"recv", "nccl:recv", kSendRecv, "receive"},
  });
  return kNames.at(static_cast<std::size_t>(operation));
}

}  // namespace stepwatch::sim

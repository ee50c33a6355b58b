#pragma once

#include "import/nsight/nccl_calls.h"

namespace stepwatch::nsight {

/// Adds the ranges and marks of NVTX_EVENTS to their processes.
void read_nvtx(const sqlite::Database& database, Processes& processes, NcclCalls& nccl,
               Warnings& warnings);

}  // namespace stepwatch::nsight

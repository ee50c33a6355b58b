#pragma once

#include "sim/conditions.h"
#include "sim/program.h"

namespace stepwatch::sim {

/// What `rank` does in all steps, as DDP, FSDP2 or Megatron-LM would have it.
Program program_of(const Conditions& conditions, Rank rank);

}  // namespace stepwatch::sim

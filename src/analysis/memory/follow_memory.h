#pragma once

#include "analysis/memory/memory_report.h"
#include "model/profile.h"

namespace stepwatch {

/// Follows a rank's heaps and regions through its profile. It has no pools if there were none.
RankMemory follow_memory(Profile profile);

}  // namespace stepwatch

#pragma once

#include <vector>

#include "analysis/status/job_status.h"
#include "base/selection.h"
#include "model/process_status.h"

namespace stepwatch {

struct RankProcesses {
  Rank rank = 0;
  /// At least one.
  std::vector<ProcessStatus> processes;
};

/// Says where each rank is, and which are somewhere else than the rest. `ranks` are in order, and
/// are those of `selection` that have a recording.
JobStatus find_status(const std::vector<RankProcesses>& ranks, const Selection& selection);

}  // namespace stepwatch

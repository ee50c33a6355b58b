#pragma once

#include <vector>

#include "analysis/status/job_status.h"
#include "base/selection.h"
#include "model/process_status.h"

namespace stepwatch {

struct RankProcesses {
  /// At least one. Their moves have gone into `standing`.
  std::vector<ProcessStatus> processes;
  Standing standing;
};

RankProcesses gather_processes(std::vector<ProcessStatus> processes);

/// Says where each rank of `selection` is, and which are somewhere else than the rest. `ranks` are
/// all that have a recording or a dump. One that has both comes twice.
JobStatus find_status(std::vector<RankProcesses> ranks, const Selection& selection,
                      std::optional<Nanos> hang_after);

}  // namespace stepwatch

#pragma once

#include "analysis/job/job.h"

namespace stepwatch {

/// Matches collectives across ranks, and fills in what each step waited. Of a collective's duration
/// on a rank, the shortest among its members is transfer and the rest is wait, so no common clock
/// is needed. The job's lists of collectives are used up. `lacks_ranks` says that ranks of the job
/// are known to have been left out.
void measure_waits(Job& job, bool lacks_ranks, Warnings& warnings);

}  // namespace stepwatch

#pragma once

#include "analysis/job/job.h"

namespace stepwatch {

/// Matches the job's collectives, and fills in what follows from that: what each step waited, and
/// each rank's stage. `lacks_ranks` says that ranks of the job are known to have been left out.
void measure_waits(Job& job, bool lacks_ranks, Warnings& warnings);

}  // namespace stepwatch

#pragma once

#include "analysis/findings/verdict.h"
#include "analysis/job/job.h"

/// The verdict: why a job is slower than it could be, and what mending that would gain.
///
/// Ranks meet in collectives, so one cause makes every step equally long, and step time cannot tell
/// what it is. What differs is work, which is a step less the time in which the rank is blocked. So
/// a rank that only waits for another, however far down the line, is never a suspect.
///
/// Ranks that communicate are diagnosed together (diagnosis.h). Statistics on their work and their
/// transfers give leads: a rank against its replicas, a stage against the other stages, a link
/// against like links. Each lead comes with a mend, and is a finding only if a replay of the steps'
/// graph (graph/step_graph.h) with that mend is shorter.
///
/// What all ranks lose alike is a bound (bounds.h), which a single rank can show too.
///
/// Where the input cannot show a cause, that is the verdict (blind_spots.h). docs/verdict.md has
/// the thresholds and the limits.
namespace stepwatch {

/// A verdict needs five steps, of which one may be warm-up.
constexpr std::size_t kLeastSteps = 5;

/// The job's waits must have been measured.
Verdict judge(const Job& job, bool with_pictures = false);

}  // namespace stepwatch

#pragma once

#include "analysis/findings/verdict.h"
#include "analysis/job/job.h"

/// The verdict: which ranks are slow, in which range, and what that costs a step.
///
/// Ranks meet in collectives, so a slow rank makes every step equally long, and step time cannot
/// tell who it is. What differs is work, which is a step's length less its waiting. Ranks that run
/// the same things are peers (peers.h), and a rank is slow if its work exceeds that of its peers by
/// more than the noise between steps (excess.h, suspects.h). culprit.h finds the range where the
/// time goes.
///
/// This assumes that peers are meant to take equally long, so it cannot judge a pipeline stage or a
/// link. docs/verdict.md has the thresholds and the limits.
namespace stepwatch {

/// Who is slow, where and at what cost. The job's waits must have been measured.

Verdict judge(const Job& job);

}  // namespace stepwatch

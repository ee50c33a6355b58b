#pragma once

#include "analysis/findings/verdict.h"
#include "analysis/job/job.h"

namespace stepwatch {

/// Who is slow, where and at what cost. The job's waits must have been measured.
/// docs/verdict.md describes the method.
Verdict judge(const Job& job);

}  // namespace stepwatch

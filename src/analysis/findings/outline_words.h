#pragma once

#include "analysis/findings/finding.h"
#include "analysis/findings/outline.h"

namespace stepwatch {

/// A few kernels in a long time, which is no step of a job that is under way.
bool is_nearly_empty(const StepOutline& outline);

/// Of `host`, `synchronization` and `memory`, the one with the most idle time.
IdleReason main_host_reason(const StepOutline& outline);

Statement describe_bound(const Finding& bound, const StepOutline& outline);

/// For a step that has kernels, and no bound.
Statement describe_outline(const StepOutline& outline);

}  // namespace stepwatch

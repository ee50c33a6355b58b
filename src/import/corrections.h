#pragma once

#include "base/warnings.h"
#include "model/profile.h"

/// Profilers write device times that cannot be true. Each correction here is counted.
namespace stepwatch {

/// A kernel whose time the profiler did not get is written at time zero. It is dropped, and its
/// launch counts as lost. The profile's extent must be that of the host.
void drop_tasks_at_time_zero(Profile& profile, Warnings& warnings);

/// A stream runs one task at a time, apart from the brief overlap of a dependent launch and the
/// branches of a graph. A task that claims to outlast later ones ends where the next begins.
void cut_overruns(Profile& profile, Warnings& warnings);

}  // namespace stepwatch

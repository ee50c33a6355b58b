#pragma once

#include "base/warnings.h"
#include "model/profile.h"

/// Profilers write device times that cannot be true. Each correction here is counted.
namespace stepwatch {

/// A kernel whose time the profiler did not get is written at time zero, and a few get other times
/// that are far from the capture. Such a task is dropped, and its launch counts as lost. The
/// profile's extent must be that of the host.
void drop_misplaced_tasks(Profile& profile, Warnings& warnings);

/// A stream runs one task at a time, apart from the brief overlap of a dependent launch and the
/// branches of a graph. A task that claims to outlast later ones ends where the next begins. The
/// length of a collective tells who waited, so one that has been cut also counts as lost.
void cut_overruns(Profile& profile, Warnings& warnings);

}  // namespace stepwatch

#pragma once

#include <sys/types.h>

#include "runtime/recorder/host/periodic_thread.h"

/// A process that is terminated, as a pool's workers are, cannot copy its last events to a network
/// file system. So an ancestor holds its local file open, and finishes the copy when it has gone.
namespace stepwatch::recorder::mirror_finisher {

// These need the control mutex.

/// Makes this process the finisher of its descendants. Throws std::system_error.
void start();
/// The nearest ancestor that is one, or 0.
pid_t find();
void forget_after_fork() noexcept;

/// Waits, up to `limit`, until the copies of those that have ended are whole.
void flush(PeriodicThread::Pause limit);

}  // namespace stepwatch::recorder::mirror_finisher

#pragma once

#include "base/file.h"
#include "base/warnings.h"
#include "model/whereabouts.h"

namespace stepwatch::recording {

/// Where a process is, or was when it ended, from its header and the last chunk of each thread.
/// Throws Error.
Whereabouts read_tail(const Path& path, Warnings& warnings);

}  // namespace stepwatch::recording

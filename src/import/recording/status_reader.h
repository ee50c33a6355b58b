#pragma once

#include "base/file.h"
#include "import/source.h"
#include "model/process_status.h"

namespace stepwatch::recording {

struct StatusReading {
  ProcessStatus status;
  /// False if the latest events are missing or damaged.
  bool is_whole = false;
};

/// Where a process is, or was when it ended, from its header and the last chunks of each thread.
/// Throws Error.
StatusReading read_status(const InputPath& file);

/// Of the process that stands for the rank. Throws Error if none of its files can be read.
ProcessStatus read_principal(const Source& source);

}  // namespace stepwatch::recording

#pragma once

#include "import/recording/process_file.h"
#include "model/process_status.h"

namespace stepwatch::recording {

/// By this host's clock.
Nanos wall_time();

/// `is_locked` is asked before the header is read, so that a process that ends meanwhile is not
/// taken to have died. `silence` is the time since its last sign of life.
ProcessState find_state(const ProcessFile& file, bool is_locked, Nanos silence);

}  // namespace stepwatch::recording

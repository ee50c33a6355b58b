#pragma once

#include <cstddef>
#include <string>

#include "analysis/status/job_status.h"
#include "output/text/terminal.h"

namespace stepwatch {

/// At most `top` groups and `top` ranks are shown.
std::string render_status(const JobStatus& status, const Terminal& terminal, std::size_t top);

}  // namespace stepwatch

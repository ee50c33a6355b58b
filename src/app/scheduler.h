#pragma once

#include <string>

#include "app/summary.h"

namespace stepwatch::app {

/// Becomes the Python that runs `summary` on the workers of a Dask scheduler.
ExitStatus run_summary_on(const std::string& scheduler, const SummaryOptions& options);

}  // namespace stepwatch::app

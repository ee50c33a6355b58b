#pragma once

#include "import/importer.h"

/// Reads an Ascend capture of which only the small files were kept: `analysis.db`, or
/// `step_trace_time.csv` and `communication.json`. They hold the profiler's own breakdown of each
/// step, and each collective, but no kernels and nothing of the host.
namespace stepwatch::ascend_sums {

const Importer& importer();

}  // namespace stepwatch::ascend_sums

#pragma once

#include <vector>

#include "analyze/job.h"
#include "app/options.h"

namespace stepwatch::app {

struct JobRequest {
  std::vector<Path> paths;
  Filters filters;
  bool with_kernels_by_step = false;
  /// Where the result will go, which must not be one of the profiles.
  Path output;
};

/// Reads the profiles of one run, and matches its collectives. Throws Error if the files are of
/// several runs or hold nothing that was asked for.
Job load_job(const JobRequest& request, Warnings& warnings);

}  // namespace stepwatch::app

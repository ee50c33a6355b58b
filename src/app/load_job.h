#pragma once

#include <vector>

#include "analyze/job.h"
#include "app/options.h"

namespace stepwatch::app {

struct JobRequest {
  std::vector<Path> paths;
  Filters filters;
  bool with_kernels_by_step = false;
  bool with_memory = false;
};

/// Reads the profiles of one run, and matches its collectives. Throws Error if the files are of
/// several runs or hold nothing that was asked for. Adds their paths to `inputs`.
Job load_job(const JobRequest& request, std::vector<Path>& inputs, Warnings& warnings);

}  // namespace stepwatch::app

#pragma once

#include <vector>

#include "analysis/job/job.h"

namespace stepwatch {

/// The latest steps of a live job that all of its ranks have finished.
struct Window {
  Job job;
  /// Without warm-up. There may be none.
  std::vector<StepId> steps;
  /// For each of those, the median over ranks.
  std::vector<double> lengths;
  /// For each rank of the job and each step, the time outside communication; NaN if unknown.
  std::vector<std::vector<double>> work;

  /// By how much one step's number is above that of the one before.
  double stride() const;
};

/// There is a capture for each rank, with its latest steps.
Window make_window(NameTotals totals, std::vector<CaptureDigest> captures);

/// The median of the last `count` values that are known; NaN if there is none.
double recent_median(std::span<const double> values, std::size_t count);

}  // namespace stepwatch

#pragma once

#include <optional>

#include "analysis/job/job.h"
#include "analysis/summary/report.h"
#include "sim/simulate.h"

/// Holds the verdict on a simulated job against its truth.
namespace stepwatch::sim {

struct Digests {
  NameTotals totals;
  std::vector<CaptureDigest> captures;
};

Digests digests_of(const Run& run, Warnings& warnings, Library library = Library::kNccl);

/// What `summary` would report, without going through files.
Report summary_of(const Run& run, Library library = Library::kNccl);

struct Score {
  /// The share of a step that the fault costs.
  double loss = 0;
  /// The first finding has the fault's kind and ranks. A healthy job has no finding.
  bool is_right = false;
  bool accuses_healthy_rank = false;
  bool cannot_tell = false;
  /// The gain of that finding over the twin's in the steps that were judged, less 1.
  std::optional<double> gain_error;
};

Score score(const Truth& truth, const Verdict& verdict);

}  // namespace stepwatch::sim

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/selection.h"
#include "base/warnings.h"
#include "profile/profile.h"
#include "table/report.h"

namespace stepwatch {

/// Figures by name, over any number of steps and ranks.
struct NameTotals {
  std::map<QualifiedName, RangeTimes<Distribution>> ranges;
  std::map<QualifiedName, std::int64_t> marks;
  std::map<std::pair<std::string, TaskKind>, Distribution> kernels;
  std::map<std::string, Distribution> launches;

  /// Adds the totals of one rank. The order of the calls does not matter.
  void merge(NameTotals other, Rank rank);
};

/// Figures by step, for one batch of one rank.
struct Timeline {
  std::vector<StepRow> steps;
  /// What StepRangeRow::range refers to.
  std::vector<QualifiedName> range_names;
  std::vector<StepRangeRow> step_ranges;
  std::vector<OpenRangeRow> open_ranges;
};

/// All that is kept of a profile: figures per step and per name, none per event.
struct Digest {
  NameTotals totals;
  Timeline timeline;
};

/// Only what belongs to the selected steps counts.
Digest make_digest(Profile profile, const Selection& steps, Warnings& warnings);

}  // namespace stepwatch

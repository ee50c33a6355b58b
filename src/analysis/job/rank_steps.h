#pragma once

#include <memory>
#include <vector>

#include "analysis/comm/collective.h"
#include "analysis/idle/idle_parts.h"
#include "analysis/memory/memory_report.h"
#include "analysis/ranges/range_figures.h"
#include "analysis/steps/step_figures.h"
#include "base/recovery.h"

namespace stepwatch {

struct StepVitals {
  StepId step = 0;
  Vitals vitals;
};

/// The figures of one rank by step.
struct RankSteps {
  std::vector<StepFigures> steps;
  /// In the order of their steps. Only a recording has them.
  std::vector<StepVitals> vitals;
  RangeCells cells;
  std::vector<OpenRangeRow> open_ranges;
  // These two are in order, and by the host's clock.
  Collectives collectives;
  std::vector<Interval> gaps;
  /// How long the device idled with its next task launched.
  Nanos held = 0;
  Idleness idleness;
  std::vector<Recovery> recoveries;
  std::vector<MemoryCurve> memory;

  /// Moves what is most of its size there, unless that is null.
  void spill(const std::shared_ptr<SpillFile>& disk) {
    cells.spill(disk);
    collectives.spill(disk);
  }
};

/// What the indices in RankSteps refer to.
struct NameTable {
  std::vector<QualifiedName> ranges;
  std::vector<CollectiveKind> collectives;
  std::vector<IdlePlace> idle_places;
};

}  // namespace stepwatch

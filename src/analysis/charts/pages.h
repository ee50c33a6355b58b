#pragma once

#include "analysis/charts/charts.h"
#include "analysis/compare/comparison.h"
#include "base/file.h"

namespace stepwatch {

/// What a page shows of one run.
struct ChartedRun {
  const Report* report = nullptr;
  Charts charts;
};

// Each writes one page that needs no other file.
void write_summary_page(const ChartedRun& run, TextSink& sink);
void write_comparison_page(const Comparison& comparison, const ChartedRun& before,
                           const ChartedRun& after, TextSink& sink);

}  // namespace stepwatch

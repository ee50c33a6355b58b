#include "analysis/charts/pages.h"

#include "analysis/charts/page_tables.h"
#include "analysis/compare/comparison_text.h"
#include "analysis/summary/summary_text.h"
#include "output/html.h"

namespace stepwatch {
void write_summary_page(const ChartedRun& run, TextSink& sink) {
  const auto data = [&] {
    write_page_data("run-data", run_tables(*run.report, run.charts, true), sink);
  };
  write_page(render_summary(*run.report, {}, kTextRowsOnPage), data, sink);
}

void write_comparison_page(const Comparison& comparison, const ChartedRun& before,
                           const ChartedRun& after, TextSink& sink) {
  const auto data = [&] {
    write_page_data("comparison-data", change_tables(comparison), sink);
    write_page_data("base-data", run_tables(*before.report, before.charts, false), sink);
    write_page_data("run-data", run_tables(*after.report, after.charts, false), sink);
  };
  write_page(render_comparison(comparison, {}, kTextRowsOnPage), data, sink);
}

}  // namespace stepwatch

#include "export/export_report.h"

#include <fmt/format.h>

#include "analysis/comm/clock_text.h"
#include "base/text.h"
#include "table/common_columns.h"
#include "table/make_table.h"

namespace stepwatch {

std::vector<Table> export_tables(const ExportReport& report) {
  return {
      one_row_table("written", "What was written.", report,
                    column("output", &ExportReport::output, "The file or folder."),
                    column("to", &ExportReport::target, "`perfetto` or `ascend-db`."),
                    column("ranks", &ExportReport::ranks, "The ranks in it.")),
      make_table("clocks", "A clock that was aligned for a timeline. The first is the reference.",
                 report.clocks, column("host", unless_empty(&ClockOffset::host), "Its host."),
                 column("ranks", &ClockOffset::ranks, "The ranks that go by it."),
                 column("ahead_ns", &ClockOffset::ahead, Unit::kTimeDifference,
                        "How far it is ahead; null if no collective ties it to the reference."),
                 column("collectives", &ClockOffset::collectives, Unit::kCount,
                        "How many collectives that rests on.")),
      warnings_table(report.warnings)};
}

std::vector<std::string> describe_export(const ExportReport& report) {
  std::vector<std::string> lines = describe_clocks(report.clocks);
  lines.insert(lines.begin(), fmt::format("Wrote {} to {}, {}.",
                                          counted(report.ranks.size(), "rank"), report.output,
                                          report.is_timeline() ? "for Perfetto or chrome://tracing"
                                                               : "as Ascend databases"));
  return lines;
}

}  // namespace stepwatch

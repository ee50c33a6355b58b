#include "app/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analyze/summary.h"
#include "app/load_job.h"
#include "base/error.h"
#include "output/csv.h"
#include "output/json.h"
#include "output/sqlite.h"
#include "output/summary_text.h"

namespace stepwatch::app {
namespace {

void check_names(const Filters& filters, const Report& report, Warnings& warnings) {
  const bool has_annotations =
      !report.ranges.empty() || !report.marks.empty() ||
      std::ranges::any_of(report.ranks, [](const auto& rank) { return !rank.open_ranges.empty(); });
  if (has_annotations) return;
  if (!filters.domains.empty()) {
    warnings.add(Problem::kNothingSelected,
                 fmt::format("ranges in domain {}", fmt::join(filters.domains, " or ")));
  } else if (!filters.names.empty() && report.kernels.empty() && report.launches.empty()) {
    warnings.add(Problem::kNothingSelected,
                 fmt::format("names like {}", fmt::join(filters.names, " or ")));
  }
}

Report make_report(const SummaryOptions& options, Warnings& warnings) {
  const Filters& filters = options.filters;
  const NameFilter names{filters.domains, Patterns(filters.names)};
  const JobRequest request{
      .paths = options.paths, .filters = filters, .output = options.presentation.output};
  Report report = summarise(load_job(request, warnings), names);
  check_names(filters, report, warnings);
  report.warnings = warnings.list();
  return report;
}

void write_report(const Report& report, const Presentation& presentation) {
  const std::string format = presentation.chosen_format();
  const Path& output = presentation.output;
  std::vector<Table> tables = overview_tables(report);
  if (format == "text") {
    const std::string text = render_summary(report, Terminal::for_output(output), presentation.top);
    write_text(output, [&](TextSink& sink) { sink.write(text); });
  } else if (format == "json") {
    write_text(output, [&](TextSink& sink) { write_json(tables, sink); });
  } else if (format == "csv" && output.empty()) {
    write_text({},
               [&](TextSink& sink) { write_csv(ranges_table(report), CsvText::kDefused, sink); });
  } else {
    tables.push_back(step_ranges_table(report));
    if (format == "sqlite") return write_sqlite(tables, output);
    make_folder(output);
    for (const Table& table : tables) {
      write_text(output / (table.name + ".csv"),
                 [&](TextSink& sink) { write_csv(table, CsvText::kDefused, sink); });
    }
  }
}

}  // namespace

ExitStatus run_summary(const SummaryOptions& options) {
  const auto command = [&](Warnings& warnings) {
    const Presentation& presentation = options.presentation;
    if (presentation.chosen_format() == "sqlite" && presentation.output.empty()) {
      throw UsageError("--format sqlite needs a file to write: add -o FILE");
    }
    write_report(make_report(options, warnings), presentation);
  };
  return run_command(command).status;
}

}  // namespace stepwatch::app

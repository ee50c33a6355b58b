#include "app/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <system_error>

#include "analysis/charts/make_charts.h"
#include "analysis/charts/pages.h"
#include "analysis/summary/summary.h"
#include "analysis/summary/summary_text.h"
#include "app/destination.h"
#include "app/job_loader.h"
#include "base/text.h"
#include "output/csv.h"
#include "output/json.h"
#include "output/sqlite.h"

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

/// Any other name for CSV is that of a folder, which gets all tables.
bool names_one_table(const Path& output) {
  std::error_code ignored;
  if (std::filesystem::is_directory(output, ignored)) return false;
  return output.empty() || output == "/dev/stdout" || std::filesystem::is_other(output, ignored) ||
         is_any_of(ascii_lowercase(output.extension().string()), {".csv", ".gz"});
}

class Summary final : public Result {
 public:
  Summary(std::vector<Path> inputs, Report report)
      : Result(std::move(inputs)), report_(std::move(report)) {}

  std::vector<Table> tables() const override { return summary_tables(report_); }

  static void check_format(const Presentation& presentation) {
    presentation.check_format({"text", "json", "csv", "sqlite", "html"});
  }

 protected:
  void write(const Presentation& presentation) const override {
    check_format(presentation);
    const std::string format = presentation.chosen_format();
    const Path& output = presentation.output;
    if (format == "sqlite") return write_sqlite(tables(), output);
    if (format != "csv" || names_one_table(output)) return Result::write(presentation);
    FileSet files;
    for (const Table& table : tables()) {
      const Path file = output / (table.name + ".csv");
      check_may_replace(file);
      files.add(file, [&](TextSink& sink) { write_csv(table, sink); });
    }
    files.commit();
  }

 private:
  void render(const Presentation& presentation, const Terminal& terminal,
              TextSink& sink) const override {
    const std::string format = presentation.chosen_format();
    if (format == "json") return write_json(tables(), sink);
    if (format == "csv") return write_csv(tables().at(6), sink);
    if (format == "html") return write_summary_page({&report_, make_charts(report_, 1)}, sink);
    sink.write(render_summary(report_, terminal, presentation.top));
  }

  Report report_;
};

}  // namespace

std::unique_ptr<Result> make_summary(const SummaryOptions& options, Warnings& warnings) {
  const Presentation& presentation = options.presentation;
  Summary::check_format(presentation);
  const Filters& filters = options.filters;
  const NameFilter names{filters.domains, Patterns(filters.names)};
  const JobRequest request{.filters = filters, .with_memory = presentation.needs_charts()};
  std::vector<Path> inputs;
  Report report =
      summarise(options.gathering != nullptr ? options.gathering->finish(inputs, warnings)
                                             : load_job(options.paths, request, inputs, warnings),
                names);
  check_names(filters, report, warnings);
  report.warnings = warnings.list();
  return std::make_unique<Summary>(std::move(inputs), std::move(report));
}

ExitStatus run_summary(const SummaryOptions& options) {
  return run_command([&](Warnings& warnings) {
           make_summary(options, warnings)->save(options.presentation);
         })
      .status;
}

}  // namespace stepwatch::app

#include "app/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "analyze/summary.h"
#include "app/loader.h"
#include "base/text.h"
#include "import/discover.h"
#include "output/csv.h"
#include "output/json.h"
#include "output/sqlite.h"
#include "output/summary_text.h"

namespace stepwatch::app {
namespace {

std::string format_of(const SummaryOptions& options) {
  if (!options.format.empty()) return options.format;
  const std::string extension = options.output.extension().string();
  if (extension == ".json") return "json";
  return is_any_of(extension, {".db", ".sqlite", ".sqlite3"}) ? "sqlite" : "text";
}

std::string describe(const std::vector<Path>& paths) {
  const std::string first = paths.front().string();
  return paths.size() == 1 ? first : fmt::format("{} and {} more", first, paths.size() - 1);
}

void check_steps(const Selection& selection, std::vector<Loaded<Digest>>& loaded,
                 const std::string& where, Warnings& warnings) {
  if (selection.is_everything()) return;
  std::vector<StepId> selected;
  std::optional<Interval> known;
  for (const auto& [capture, digest] : loaded) {
    for (const StepRow& step : digest.timeline.steps) selected.push_back(step.step);
    if (const auto steps = capture.steps) known = hull(known, *steps);
  }
  if (selected.empty()) {
    throw Error(where,
                known ? fmt::format("none of the steps asked for is there; they run from {} to {}",
                                    known->start, known->end)
                      : "there are no steps to select from");
  }
  if (const std::string absent = selection.absent_from(selected); !absent.empty()) {
    warnings.add(Problem::kNothingSelected, "step " + absent);
  }
}

void check_names(const SummaryOptions& options, const Report& report, Warnings& warnings) {
  const bool has_annotations =
      !report.ranges.empty() || !report.marks.empty() ||
      std::ranges::any_of(report.ranks, [](const auto& rank) { return !rank.open_ranges.empty(); });
  if (has_annotations) return;
  if (!options.domains.empty()) {
    warnings.add(Problem::kNothingSelected,
                 fmt::format("ranges in domain {}", fmt::join(options.domains, " or ")));
  } else if (!options.names.empty() && report.kernels.empty() && report.launches.empty()) {
    warnings.add(Problem::kNothingSelected,
                 fmt::format("names like {}", fmt::join(options.names, " or ")));
  }
}

Report make_report(const SummaryOptions& options, Warnings& warnings) {
  const Selection steps = Selection::parse(options.steps);
  const NameFilter filter{options.domains, Patterns(options.names)};
  LoadOptions load{.as_range = Patterns(options.as_range),
                   .ranks = Selection::parse(options.ranks),
                   .jobs = options.jobs};
  const std::string where = describe(options.paths);
  Loader loader(discover(options.paths, warnings), where, std::move(load), warnings);

  // Totals by name are the bulk of a digest, so they are merged as soon as their rank is known.
  NameTotals totals;
  std::mutex totals_mutex;
  bool has_content = false;
  auto loaded = loader.load([&](Profile profile, const Capture& capture, Warnings& about_file) {
    const bool is_empty = profile.empty();
    Digest digest = make_digest(std::move(profile), steps, about_file);
    const std::scoped_lock lock(totals_mutex);
    has_content |= !is_empty;
    if (capture.rank) totals.merge(std::exchange(digest.totals, {}), *capture.rank);
    return digest;
  });
  loader.check_not_an_input(options.output);
  check_windows(captures_of(loaded), warnings);
  check_one_run(captures_of(loaded), warnings);
  if (!has_content) {
    throw Error(
        where,
        "there are no steps, ranges or kernels; --as-range REGEX counts operators as ranges");
  }
  check_steps(steps, loaded, where, warnings);

  std::ranges::stable_sort(loaded, {}, [](const Loaded<Digest>& one) {
    return std::pair(one.capture.steps, one.capture.time);
  });
  std::vector<Window> windows;
  for (auto& [capture, digest] : loaded) {
    const Rank rank = capture.rank.value_or(0);
    totals.merge(std::move(digest.totals), rank);
    windows.push_back({rank, to_valid_utf8(capture.source->path.string()), capture.origin,
                       std::move(digest.timeline)});
  }
  Report report = summarise(std::move(totals), std::move(windows), filter);
  check_names(options, report, warnings);
  report.warnings = warnings.list();
  return report;
}

void write_report(const Report& report, const SummaryOptions& options) {
  const std::string format = format_of(options);
  const Path& output = options.output;
  std::vector<Table> tables = overview_tables(report);
  if (format == "text") {
    const auto terminal = Terminal::detect(output.empty() ? STDOUT_FILENO : -1);
    write_text(output,
               [&](TextSink& sink) { sink.write(render_summary(report, terminal, options.top)); });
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
    if (format_of(options) == "sqlite" && options.output.empty()) {
      throw UsageError("--format sqlite needs a file to write: add -o FILE");
    }
    write_report(make_report(options, warnings), options);
  };
  return run_command(command).status;
}

}  // namespace stepwatch::app

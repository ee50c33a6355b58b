#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <system_error>

#include "analysis/comm/clock_text.h"
#include "analysis/comm/collectives.h"
#include "base/text.h"
#include "commands/export_plan.h"
#include "commands/registry.h"
#include "engine/destination.h"
#include "export/ascend_db/writer.h"
#include "export/export_report.h"
#include "export/perfetto/writer.h"

namespace stepwatch::commands {
namespace {

constexpr Option kTarget{.flags = "--to",
                         .help = "The format to write",
                         .fallback = "perfetto",
                         .choices = "perfetto|ascend-db"};
constexpr Option kExportOutput{
    .flags = "-o,--output",
    .kind = Kind::kPath,
    .placeholder = "PATH",
    .help = "The file, compressed if it ends in .gz; for ascend-db, a new folder",
    .is_required = true};

class ExportResult final : public Result {
 public:
  ExportResult(ExportPlan plan, ExportReport report)
      : plan_(std::move(plan)), report_(std::move(report)) {}

  std::vector<Table> tables() const override { return export_tables(report_); }
  std::vector<std::string> notes() const override { return describe_export(report_); }
  std::string text(const Terminal& /*terminal*/, std::size_t /*top*/) const override {
    return to_printable(fmt::format("{}\n", fmt::join(notes(), "\n")), "\n");
  }

  void deliver(const Request& /*request*/, Warnings& warnings) override {
    report_.is_timeline() ? write_timeline(warnings) : write_databases(warnings);
    report_.warnings = warnings.list();
  }

 private:
  void write_each(const ExportPlan::RankSink& sink) {
    std::set<Rank> ranks;
    plan_.read_again([&](Profile& profile, Rank rank) {
      ranks.insert(rank);
      return sink(profile, rank);
    });
    report_.ranks.assign(ranks.begin(), ranks.end());
  }

  void write_timeline(Warnings& warnings) {
    report_.clocks = plan_.align_clocks();
    const std::map<Rank, Nanos> zeros = plan_.find_zeros(report_.clocks);
    engine::write_as_named(report_.output, [&](TextSink& sink) {
      TimelineWriter writer(sink, report_.clocks, warnings.lost_input());
      write_each([&](const Profile& profile, Rank rank) {
        return writer.add_profile(profile, rank, zeros.at(rank), plan_.steps());
      });
      writer.finish();
    });
    for (const ClockOffset& clock : report_.clocks) {
      if (!clock.ahead) warnings.add(Problem::kUnalignedClock, name_of(clock));
    }
  }

  void write_databases(Warnings& warnings) {
    ascend_db::Writer writer(report_.output);
    write_each([&](Profile& profile, Rank rank) {
      return writer.add(profile, rank, [&warnings, rank] {
        warnings.add(Problem::kUnlinkedRanges, fmt::format("rank {}", rank));
      });
    });
    writer.finish();
  }

  ExportPlan plan_;
  ExportReport report_;
};

/// A database would take the place of its source in whatever reads that folder later.
void check_is_apart(const Path& given, const std::vector<Path>& paths) {
  std::error_code ignored;
  const Path output = std::filesystem::weakly_canonical(std::filesystem::absolute(given), ignored);
  for (const Path& path : paths) {
    const Path input = std::filesystem::canonical(path, ignored);
    if (std::filesystem::is_directory(input, ignored) && is_under(output, input)) {
      throw UsageError(
          given, fmt::format("is inside the input {}, and would be read with it", path.string()));
    }
  }
}

ExportReport blank_report(const Request& request) {
  return {request.text(kExportOutput), request.text(kTarget)};
}

Parts parts_to_export(const ExportReport& report) {
  // A start that was never stopped stays among the marks, from which a reader will find it again.
  Parts parts = {Part::kAnnotations, Part::kMarkPairs, Part::kActivity};
  if (report.is_timeline()) parts.add({Part::kMemory});
  return parts;
}

class ExportAnalysis final : public engine::MapReduce<Outline> {
 public:
  explicit ExportAnalysis(const Request& request)
      : MapReduce(single_input(request),
                  read_options(request, parts_to_export(blank_report(request)))),
        steps_(Selection::parse(request.text(kSteps))),
        report_(blank_report(request)) {}

  void check(const Request& /*request*/) const override {
    if (report_.output.empty()) throw UsageError("-o needs a name");
    if (report_.is_timeline()) return engine::check_file_name(report_.output, "json");
    engine::check_folder_name(report_.output);
    check_is_apart(report_.output, inputs().front().paths);
  }

 private:
  std::unique_ptr<EventSink> make_digest(Profile& profile, Warnings& /*warnings*/,
                                         ResultSink<Outline> on_digest) const override {
    return make_outline(profile, steps_, std::move(on_digest));
  }

  bool is_sound(const Outline& outline) const override {
    return std::ranges::all_of(outline.collectives, [&](const Collective& one) {
      return is_sound_collective(one, outline.kinds);
    });
  }

  std::unique_ptr<Result> reduce(Mapped mapped, Warnings& warnings) override {
    const Inventory& inventory = mapped.inventory;
    engine::check_timeline_may_replace(report_.output, inventory.files);
    const std::vector<Capture*> captures = captures_of(mapped.captures);
    check_windows(captures, warnings);
    check_one_run(captures, warnings);
    std::set<StepId> selected;
    bool has_events = false;
    for (const auto& [capture, outline] : mapped.captures) {
      selected.insert(outline.steps.begin(), outline.steps.end());
      has_events |= outline.start.has_value();
    }
    check_steps(steps_, selected, captures, inventory.where, warnings);
    if (!has_events) throw nothing_to_show(inventory.where);
    return std::make_unique<ExportResult>(
        ExportPlan(std::move(mapped.captures), inventory.sources, reading(), steps_), report_);
  }

  Selection steps_;
  ExportReport report_;
};

}  // namespace

Command export_command() {
  return {{"export",
           "Write a run for Perfetto, or for Ascend's tools",
           {kPaths, kTarget, kExportOutput, kRun, kRanks, kSteps, kAsRange, kStepRange,
            kCommunication, engine::kJobs},
           "stepwatch export runs/today --ranks 0-3 --steps 10-12 -o timeline.json.gz\n"
           "stepwatch export runs/today --to ascend-db -o profiles"},
          engine::make_analysis<ExportAnalysis>,
          engine::tables_of_empty<ExportReport, export_tables>};
}

}  // namespace stepwatch::commands

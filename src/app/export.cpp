#include "app/export.h"

#include <fmt/format.h>

#include <set>

#include "analysis/comm/clock_text.h"
#include "analysis/memory/memory_levels.h"
#include "app/destination.h"
#include "app/export_plan.h"
#include "base/text.h"
#include "export/ascend_db/adapt.h"
#include "export/ascend_db/writer.h"
#include "export/perfetto/writer.h"
#include "output/console.h"

namespace stepwatch::app {
namespace {

/// Returns the ranks written.
std::set<Rank> write_timeline(const ExportPlan& plan, const std::vector<ClockOffset>& clocks,
                              bool lost_input, TextSink& sink) {
  const Nanos start = plan.find_start(clocks);
  const std::map<Rank, Nanos> leads = leads_of(clocks);
  TimelineWriter writer(sink, clocks, lost_input);
  std::set<Rank> ranks;
  plan.for_each_profile([&](Profile& profile, Rank rank) {
    ranks.insert(rank);
    writer.begin(profile, rank, start + leads.at(rank));
    MemoryLevels memory(profile, plan.steps(),
                        [&](const MemoryEvent& level) { writer.add_level(level); });
    profile.read_bulk([&](const Batch& batch) {
      writer.add(batch);
      memory.add(batch.memory);
    });
    memory.finish();
  });
  writer.finish();
  return ranks;
}

void export_timeline(const ExportOptions& options, Warnings& warnings) {
  check_file_name(options.output, "json");
  ExportPlan plan(options, warnings);
  const std::vector<ClockOffset> clocks = plan.align_clocks();
  std::set<Rank> ranks;
  write_as_named(options.output, [&](TextSink& sink) {
    ranks = write_timeline(plan, clocks, warnings.lost_input(), sink);
  });
  print_note(fmt::format("Wrote {} to {}, for Perfetto or chrome://tracing.",
                         counted(ranks.size(), "rank"), options.output.string()));
  for (const std::string& line : describe_clocks(clocks)) print_note(line);
  for (const ClockOffset& clock : clocks) {
    if (!clock.ahead) warnings.add(Problem::kUnalignedClock, name_of(clock));
  }
}

/// A database would take the place of its source in whatever reads that folder later.
void check_is_apart(const ExportOptions& options) {
  std::error_code ignored;
  const Path output =
      std::filesystem::weakly_canonical(std::filesystem::absolute(options.output), ignored);
  for (const Path& path : options.paths) {
    const Path input = std::filesystem::canonical(path, ignored);
    if (std::filesystem::is_directory(input, ignored) &&
        std::ranges::mismatch(input, output).in1 == input.end()) {
      throw UsageError(
          options.output,
          fmt::format("is inside the input {}, and would be read with it", path.string()));
    }
  }
}

void export_databases(const ExportOptions& options, Warnings& warnings) {
  check_folder_name(options.output);
  check_is_apart(options);
  const ExportPlan plan(options, warnings);
  ascend_db::Writer writer(options.output);
  std::set<Rank> ranks;
  plan.for_each_profile([&](Profile& profile, Rank rank) {
    ranks.insert(rank);
    const auto on_device = msprof::find_device_spans(profile);
    msprof::number_collectives(profile);
    if (!writer.add(profile, rank, on_device))
      warnings.add(Problem::kUnlinkedRanges, fmt::format("rank {}", rank));
  });
  writer.finish();
  print_note(fmt::format("Wrote {} to {}, as Ascend databases.", counted(ranks.size(), "rank"),
                         options.output.string()));
}

}  // namespace

ExitStatus run_export(const ExportOptions& options) {
  return run_command([&](Warnings& warnings) {
           if (options.output.empty()) throw UsageError("-o needs a name");
           options.target == "perfetto" ? export_timeline(options, warnings)
                                        : export_databases(options, warnings);
         })
      .status;
}

}  // namespace stepwatch::app

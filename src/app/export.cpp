#include "app/export.h"

#include <fmt/format.h>

#include <set>

#include "analyze/memory.h"
#include "app/export_plan.h"
#include "base/text.h"
#include "msprof/adapt.h"
#include "output/ascend_db/writer.h"
#include "output/clock_text.h"
#include "output/console.h"
#include "output/gzip.h"
#include "output/timeline/writer.h"
#include "profile/step_index.h"

namespace stepwatch::app {
namespace {

/// Returns the ranks written.
std::set<Rank> write_timeline(const ExportPlan& plan, const std::vector<ClockOffset>& clocks,
                              bool has_all_steps, TextSink& sink) {
  const Nanos start = plan.find_start(clocks);
  const std::map<Rank, Nanos> leads = leads_of(clocks);
  TimelineWriter writer(sink, clocks);
  std::set<Rank> ranks;
  plan.for_each_profile([&](Profile& profile, Rank rank) {
    ranks.insert(rank);
    writer.begin(profile, rank, start + leads.at(rank));
    const StepIndex steps(profile.steps);
    const MemorySink add_memory = watch_memory(profile, [&](const MemoryEvent& level) {
      if (has_all_steps || steps.containing(level.time) != nullptr) writer.add_level(level);
    });
    profile.read_bulk([&](const Batch& batch) {
      writer.add(batch);
      add_memory(batch.memory);
    });
  });
  writer.finish();
  return ranks;
}

void export_timeline(const ExportOptions& options, Warnings& warnings) {
  ExportPlan plan(options, warnings);
  const std::vector<ClockOffset> clocks = plan.align_clocks();
  const bool has_all_steps = Selection::parse(options.filters.steps).is_everything();
  std::set<Rank> ranks;
  const auto write = [&](TextSink& sink) {
    ranks = write_timeline(plan, clocks, has_all_steps, sink);
  };
  write_text(options.output, [&](TextSink& sink) {
    ascii_lowercase(options.output.extension().string()) == ".gz" ? write_gzip(sink, write)
                                                                  : write(sink);
  });
  print_note(fmt::format("Wrote {} to {}, for Perfetto or chrome://tracing.",
                         counted(ranks.size(), "rank"), options.output.string()));
  for (const std::string& line : describe_clocks(clocks)) print_note(line);
  for (const ClockOffset& clock : clocks) {
    if (!clock.ahead) warnings.add(Problem::kUnalignedClock, name_of(clock));
  }
}

void export_databases(const ExportOptions& options, Warnings& warnings) {
  const ExportPlan plan(options, warnings);
  ascend_db::Writer writer(options.output);
  std::set<Rank> ranks;
  plan.for_each_profile([&](Profile& profile, Rank rank) {
    ranks.insert(rank);
    const auto on_device = msprof::find_device_spans(profile);
    msprof::number_collectives(profile);
    writer.add(profile, rank, on_device);
  });
  writer.finish();
  print_note(
      fmt::format("Wrote {} to {}.", counted(ranks.size(), "rank"), options.output.string()));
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

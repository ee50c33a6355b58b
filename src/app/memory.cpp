#include "app/memory.h"

#include "analysis/memory/follow_memory.h"
#include "analysis/memory/memory_text.h"
#include "app/loader.h"
#include "app/present.h"
#include "app/recordings.h"

namespace stepwatch::app {
namespace {

MemoryReport make_report(const InspectOptions& options, Warnings& warnings) {
  LoadOptions load{
      .parts = {Part::kMemory}, .ranks = Selection::parse(options.ranks), .jobs = options.jobs};
  const std::string where = describe(options.paths);
  Loader loader(find_recordings(options, /*keeps_silent=*/false, warnings), where, std::move(load),
                warnings);
  MemoryReport report;
  for (auto& [capture, memory] : loader.load([](Profile profile, const Capture&, Warnings&) {
         return follow_memory(std::move(profile));
       })) {
    memory.rank = capture.rank.value_or(0);
    if (!memory.pools.empty() || memory.unknown_releases > 0) {
      report.ranks.push_back(std::move(memory));
    }
  }
  if (report.ranks.empty()) throw Error(where, "no heap or region was registered");
  report.warnings = warnings.list();
  return report;
}

}  // namespace

ExitStatus run_memory(const InspectOptions& options) {
  const auto command = [&](Warnings& warnings) {
    present(make_report(options, warnings), options.presentation, memory_tables, render_memory);
  };
  return run_command(command).status;
}

}  // namespace stepwatch::app

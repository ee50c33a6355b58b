#include "analysis/memory/follow_memory.h"
#include "analysis/memory/memory_text.h"
#include "commands/common.h"
#include "commands/registry.h"

namespace stepwatch::commands {
namespace {

class MemoryAnalysis final : public engine::MapReduce<RankMemory> {
 public:
  explicit MemoryAnalysis(const Request& request)
      : MapReduce(single_input(request), read_options(request, {Part::kMemory})) {}

  void choose(std::vector<Source>& sources, const Input& input, Warnings& warnings) const override {
    keep_recordings(sources, input, /*keeps_silent=*/false, warnings);
  }

 private:
  std::unique_ptr<EventSink> make_digest(Profile& profile, Warnings& /*warnings*/,
                                         ResultSink<RankMemory> on_digest) const override {
    return follow_memory(profile, std::move(on_digest));
  }

  std::unique_ptr<Result> reduce(Mapped mapped, Warnings& warnings) override {
    MemoryReport report{.warnings = warnings.list()};
    for (auto& [capture, memory] : mapped.captures) {
      memory.rank = capture.rank.value_or(0);
      if (!memory.pools.empty() || memory.unknown_releases > 0)
        report.ranks.push_back(std::move(memory));
    }
    if (report.ranks.empty())
      throw Error(mapped.inventory.where, "no heap or region was registered");
    return std::make_unique<engine::ReportResult<MemoryReport, memory_tables, render_memory>>(
        std::move(report));
  }
};

}  // namespace

Command memory_command() {
  return {
      {"memory",
       "Show the peaks, growth and leaks of recorded memory",
       {kRecordings, engine::kFormat, engine::kOutput, engine::kTop, kRun, kRanks, engine::kJobs},
       "stepwatch memory runs/today"},
      engine::make_analysis<MemoryAnalysis>,
      engine::tables_of_empty<MemoryReport, memory_tables>};
}

}  // namespace stepwatch::commands

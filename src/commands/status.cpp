#include "analysis/status/find_status.h"
#include "analysis/status/status_text.h"
#include "commands/common.h"
#include "commands/registry.h"

namespace stepwatch::commands {
namespace {

using Processes = std::vector<ProcessStatus>;

class StatusResult final : public engine::ReportResult<JobStatus, status_tables, render_status> {
 public:
  using ReportResult::ReportResult;

  std::string_view main_table() const override { return "ranks"; }
};

/// It selects the ranks itself, since one that is asked for and absent is part of its answer.
class StatusAnalysis final : public engine::MapReduce<Processes> {
 public:
  explicit StatusAnalysis(const Request& request)
      : MapReduce(single_input(request), {.parts = {Part::kProcessStatus}}),
        ranks_(Selection::parse(request.text(kRanks))) {}

  void choose(std::vector<Source>& sources, const Input& input, Warnings& warnings) const override {
    keep_recordings(sources, input, /*keeps_silent=*/true, warnings);
    std::erase_if(sources, [&](const Source& one) { return !ranks_.contains(one.stated_rank); });
    if (sources.empty()) throw Error(input.where(), "none of the ranks asked for is there");
  }

 private:
  std::unique_ptr<EventSink> make_digest(Profile& profile, Warnings& /*warnings*/,
                                         ResultSink<Processes> on_digest) const override {
    on_digest(std::move(profile.processes));
    return nullptr;
  }

  std::unique_ptr<Result> reduce(Mapped mapped, Warnings& warnings) override {
    std::vector<RankProcesses> ranks;
    for (auto& [capture, processes] : mapped.captures)
      ranks.push_back({capture.rank.value_or(0), std::move(processes)});
    JobStatus status = find_status(ranks, ranks_);
    status.run = mapped.inventory.sources->front().run.value_or(RunLabel());
    status.warnings = warnings.list();
    return std::make_unique<StatusResult>(std::move(status));
  }

  Selection ranks_;
};

}  // namespace

Command status_command() {
  return {
      {"status",
       "Show where each rank is now, or was when it died",
       {kRecordings, engine::kFormat, engine::kOutput, engine::kTop, kRun, kRanks, engine::kJobs},
       "stepwatch status runs/today"},
      engine::make_analysis<StatusAnalysis>,
      engine::tables_of_empty<JobStatus, status_tables>};
}

}  // namespace stepwatch::commands

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/status/find_status.h"
#include "analysis/status/status_text.h"
#include "commands/common.h"
#include "commands/registry.h"
#include "import/flight_recorder/importer.h"
#include "import/recording/control_file.h"
#include "import/recording/importer.h"

namespace stepwatch::commands {
namespace {

constexpr Option kJobFiles{
    .flags = kPaths.flags,
    .kind = Kind::kPaths,
    .help = "Recordings, Flight Recorder dumps, or folders to search for them",
    .is_required = true};
constexpr Option kHangAfter{.flags = "--hang-after",
                            .placeholder = "TIME",
                            .help =
                                "How long without progress counts as a hang, like 30s or 5m "
                                "[default: twice the longest step, and at least 5s]"};
constexpr Option kCheck{.flags = "--check",
                        .kind = Kind::kFlag,
                        .help = "Exit with 5 if the job hangs or has crashed",
                        .is_for_python = false};

class StatusResult final : public engine::ReportResult<JobStatus, status_tables, render_status> {
 public:
  StatusResult(JobStatus status, bool checks) : ReportResult(std::move(status)), checks_(checks) {}

  std::string_view main_table() const override { return "ranks"; }
  std::optional<engine::ExitStatus> failed_check() const override {
    return checks_ && report().stop ? std::optional(engine::ExitStatus::kJobStopped) : std::nullopt;
  }

 private:
  bool checks_;
};

/// Moves them out of `sources`. Of a pickle and a JSON file of one dump, it keeps the first.
std::vector<Source> take_dumps(std::vector<Source>& sources) {
  std::vector<Source> dumps;
  std::map<Rank, Path> names;
  for (const Source& source : sources) {
    if (!flight_recorder::is_dump(source)) continue;
    const auto [other, is_new] = names.try_emplace(source.stated_rank.value_or(-1), source.path);
    if (is_new || !source.stated_rank) {
      dumps.push_back(source);
    } else if (Path(source.path).replace_extension() != Path(other->second).replace_extension()) {
      throw Error(source.path,
                  fmt::format("{} is a dump of rank {} too; name only the dumps of one job",
                              other->second.string(), other->first));
    }
  }
  std::erase_if(sources, flight_recorder::is_dump);
  return dumps;
}

/// It reads all ranks and selects them only in the end, since any may be why the others wait.
class StatusAnalysis final : public engine::MapReduce<RankProcesses> {
 public:
  explicit StatusAnalysis(const Request& request)
      : MapReduce(single_input(request), {.parts = {Part::kProcessStatus}}),
        ranks_(Selection::parse(request.text(kRanks))),
        hang_after_(read_duration(request, kHangAfter, 1)),
        checks_(request.has(kCheck)) {}

  void choose(std::vector<Source>& sources, const Input& input, Warnings& warnings) const override {
    std::vector<Source> dumps = take_dumps(sources);
    if (dumps.empty() || std::ranges::any_of(sources, recording::is_recording)) {
      keep_recordings(sources, input, /*keeps_silent=*/true, warnings);
      recording::ask_for_stacks(sources);
    } else {
      sources.clear();
    }
    std::ranges::move(dumps, std::back_inserter(sources));
    if (std::ranges::none_of(sources,
                             [&](const Source& one) { return ranks_.contains(one.stated_rank); }))
      throw Error(input.where(), "none of the ranks that you asked for is in the input");
  }

 private:
  std::unique_ptr<EventSink> make_digest(Profile& profile, Warnings& /*warnings*/,
                                         ResultSink<RankProcesses> on_digest) const override {
    on_digest(gather_processes(std::move(profile.processes)));
    return nullptr;
  }

  bool is_sound(const RankProcesses& rank) const override {
    return !rank.processes.empty() && is_sound_standing(rank.standing);
  }

  std::unique_ptr<Result> reduce(Mapped mapped, Warnings& warnings) override {
    std::vector<RankProcesses> ranks;
    for (auto& [capture, rank] : mapped.captures) {
      rank.standing.rank = capture.rank.value_or(0);
      ranks.push_back(std::move(rank));
    }
    JobStatus status = find_status(std::move(ranks), ranks_, hang_after_);
    status.run = mapped.inventory.sources->front().run.value_or(RunLabel());
    status.warnings = warnings.list();
    return std::make_unique<StatusResult>(std::move(status), checks_);
  }

  Selection ranks_;
  std::optional<Nanos> hang_after_;
  bool checks_;
};

}  // namespace

Command status_command() {
  return {{"status",
           "Say which rank hung or crashed the job, and show where each rank is",
           {kJobFiles, engine::kFormat, engine::kOutput, engine::kTop, kRun, kRanks, kHangAfter,
            kCheck, engine::kJobs},
           "stepwatch status runs/today\n"
           "stepwatch status runs/today --check --hang-after 10m"},
          engine::make_analysis<StatusAnalysis>,
          engine::tables_of_empty<JobStatus, status_tables>};
}

}  // namespace stepwatch::commands

#include "cli/subcommand.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/selection.h"
#include "base/text.h"
#include "commands/common.h"
#include "format/control.h"
#include "import/discover.h"
#include "import/recording/control_file.h"
#include "import/recording/importer.h"
#include "import/recording/status_reader.h"

namespace stepwatch::cli {
namespace {

using namespace std::chrono_literals;

constexpr Option kJobFolder{.flags = "DIR",
                            .kind = Kind::kPath,
                            .help = "The folder that the job records into",
                            .is_required = true};
constexpr Option kNewLevel{
    .flags = "--level",
    .help = "How much to record; l0 adds operators and kernel launches, and l1 adds their shapes",
    .choices = kLevelChoices,
    .is_required = true};
constexpr Option kStepCount{.flags = "--steps",
                            .kind = Kind::kInteger,
                            .placeholder = "N",
                            .help = "Keep the level for the next N steps, and then switch back",
                            .least = 1,
                            .most = 1'000'000'000};

/// Empty if the file cannot be read.
std::optional<ProcessStatus> status_of(const Source& source) {
  try {
    return recording::read_status(source.file()).status;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool may_answer(const ProcessStatus& status) {
  return status.state == ProcessState::kRunning || status.state == ProcessState::kSuspended;
}

struct Process {
  Source source;
  ProcessStatus status;

  Rank rank() const { return status.rank.value_or(0); }
};

/// Of whichever run. A file that cannot be read belongs to no process that could answer.
std::vector<Process> find_running(const Path& folder, const Selection& ranks) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder, ignored)) throw UsageError(folder, "not a folder");
  Warnings unheard;
  std::vector<Process> running;
  for (Source& source : discover(std::span(&folder, 1), unheard)) {
    const auto status = recording::is_recording(source) ? status_of(source) : std::nullopt;
    if (status && may_answer(*status)) running.push_back({std::move(source), *status});
  }
  if (running.empty()) throw Error(folder, "no process is recording here");
  std::erase_if(running, [&](const Process& one) { return !ranks.contains(one.rank()); });
  if (running.empty())
    throw Error(folder, "none of the ranks that you asked for is recording here");
  return running;
}

/// Leaves in `processes` those that have not followed the request in time.
void await_answers(std::vector<Process>& processes, const std::map<Path, std::uint64_t>& ends) {
  const bool any_remote =
      std::ranges::any_of(processes, [](const Process& one) { return one.status.is_remote; });
  const auto deadline = std::chrono::steady_clock::now() + (any_remote ? 10s : 2s);
  while (!processes.empty() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(any_remote ? 500ms : 5ms);
    std::erase_if(processes, [&](const Process& process) {
      const auto now = status_of(process.source);
      return now && (!may_answer(*now) ||
                     now->control_offset >= ends.at(process.source.path.parent_path()));
    });
  }
}

void send(const Request& given, Warnings& warnings) {
  const Selection selection = Selection::parse(given.text(commands::kRanks));
  const std::string level = given.text(kNewLevel);
  const std::int64_t steps = given.integer(kStepCount);
  control::Request request{control::parse_level(level).value_or(control::Level::kRanges), steps};
  for (const auto [first, last] : selection.spans()) request.ranks.emplace_back(first, last);

  std::vector<Process> processes = find_running(given.path(kJobFolder), selection);
  std::map<Path, std::uint64_t> ends;
  std::vector<Rank> ranks;
  for (const Process& process : processes) {
    const auto [end, is_new] = ends.try_emplace(process.source.path.parent_path());
    if (is_new) end->second = recording::append_to_control_file(end->first, request.to_line());
    ranks.push_back(process.rank());
  }
  if (const std::string absent = selection.absent_from(ranks); !absent.empty()) {
    warnings.add(Problem::kNothingSelected, "rank " + absent);
  }
  const std::string text =
      fmt::format("Level {} on rank{} {}{}.\n", level,
                  std::ranges::min(ranks) == std::ranges::max(ranks) ? "" : "s", format_ids(ranks),
                  steps > 0 ? fmt::format(", for the next {}", counted(steps, "step")) : "");
  await_answers(processes, ends);
  for (const Process& silent : processes) {
    warnings.add(Problem::kNoAnswer, fmt::format("rank {}", silent.rank()));
  }
  write_text({}, [&](TextSink& sink) { sink.write(text); });
}

}  // namespace

Subcommand control_subcommand() {
  return {{"control",
           "Change how much a running job records",
           {kJobFolder, kNewLevel, commands::kRanks, kStepCount},
           "stepwatch control runs/today --level l1 --ranks 3 --steps 5"},
          [](const Request& request) {
            return engine::run_command([&](Warnings& warnings) { send(request, warnings); }).status;
          }};
}

}  // namespace stepwatch::cli

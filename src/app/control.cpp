#include "app/control.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <map>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/selection.h"
#include "base/text.h"
#include "format/control.h"
#include "import/discover.h"
#include "import/reader.h"

namespace stepwatch::app {
namespace {

using namespace std::chrono_literals;

struct Process {
  Source source;
  Whereabouts whereabouts;

  Rank rank() const { return whereabouts.rank.value_or(0); }
};

/// Of whichever run. A file that cannot be read belongs to no process that could answer.
std::vector<Process> find_running(const Path& folder, const Selection& ranks) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder, ignored)) throw UsageError(folder, "not a folder");
  Warnings unheard;
  std::vector<Process> running;
  for (Source& source : discover(std::span(&folder, 1), unheard)) {
    if (source.container != Container::kRecording) continue;
    for (Whereabouts& found : read_whereabouts(source, unheard)) {
      if (found.life == Life::kRunning || found.life == Life::kSuspended) {
        running.push_back({source, std::move(found)});
      }
    }
  }
  if (running.empty()) throw Error(folder, "no process is recording here");
  std::erase_if(running, [&](const Process& one) { return !ranks.contains(one.rank()); });
  if (running.empty()) throw Error(folder, "none of the ranks asked for is recording here");
  return running;
}

/// Returns where in the file the line ends.
std::uint64_t append(const Path& path, const std::string& line) {
  const int descriptor = ::open(
      path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0660);
  const bool is_written =
      descriptor >= 0 && ::write(descriptor, line.data(), line.size()) == std::ssize(line);
  const int error = errno;
  const off_t end = is_written ? ::lseek(descriptor, 0, SEEK_CUR) : -1;
  if (descriptor >= 0) ::close(descriptor);
  if (end < 0) throw Error(path, "cannot write: " + std::generic_category().message(error));
  return end;
}

/// Leaves in `processes` those that have not followed the request in time.
void await_answers(std::vector<Process>& processes, const std::map<Path, std::uint64_t>& ends) {
  const bool any_remote =
      std::ranges::any_of(processes, [](const Process& one) { return one.whereabouts.is_remote; });
  const auto deadline = std::chrono::steady_clock::now() + (any_remote ? 10s : 2s);
  while (!processes.empty() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(any_remote ? 500ms : 5ms);
    std::erase_if(processes, [&](const Process& process) {
      Warnings unheard;
      const std::vector<Whereabouts> now = read_whereabouts(process.source, unheard);
      if (now.empty()) return false;
      const Life life = now.front().life;
      return now.front().control_offset >= ends.at(process.source.path.parent_path()) ||
             (life != Life::kRunning && life != Life::kSuspended);
    });
  }
}

void send(const ControlOptions& options, Warnings& warnings) {
  const Selection selection = Selection::parse(options.ranks);
  control::Request request{control::parse_level(options.level).value_or(control::Level::kRanges),
                           options.steps};
  for (const auto [first, last] : selection.spans()) request.ranks.emplace_back(first, last);

  std::vector<Process> processes = find_running(options.folder, selection);
  std::map<Path, std::uint64_t> ends;
  std::vector<Rank> ranks;
  for (const Process& process : processes) {
    const auto [end, is_new] = ends.try_emplace(process.source.path.parent_path());
    if (is_new) end->second = append(end->first / control::kFileName, request.to_line());
    ranks.push_back(process.rank());
  }
  if (const std::string absent = selection.absent_from(ranks); !absent.empty()) {
    warnings.add(Problem::kNothingSelected, "rank " + absent);
  }
  const std::string text = fmt::format(
      "Level {} on rank{} {}{}.\n", options.level,
      std::ranges::min(ranks) == std::ranges::max(ranks) ? "" : "s", format_ids(ranks),
      options.steps > 0 ? fmt::format(", for the next {}", counted(options.steps, "step")) : "");
  await_answers(processes, ends);
  for (const Process& silent : processes) {
    warnings.add(Problem::kNoAnswer, fmt::format("rank {}", silent.rank()));
  }
  write_text({}, [&](TextSink& sink) { sink.write(text); });
}

}  // namespace

std::vector<std::string> level_names() {
  return {control::kLevelNames.begin(), control::kLevelNames.end()};
}

ExitStatus run_control(const ControlOptions& options) {
  return run_command([&](Warnings& warnings) { send(options, warnings); }).status;
}

}  // namespace stepwatch::app

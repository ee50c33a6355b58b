#include "import/recording/control_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <map>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "format/control.h"
#include "import/recording/status_reader.h"

namespace stepwatch::recording {
namespace {

using namespace std::chrono_literals;

bool stands_still(const ProcessStatus& process) {
  constexpr Nanos kLeast = 1'000'000'000;
  const LastMoves& moves = process.moves;
  return process.state == ProcessState::kRunning &&
         moves.seen_at - moves.moved_at > std::max(kLeast, moves.longest_step.value_or(0));
}

}  // namespace

std::uint64_t append_to_control_file(const Path& folder, const std::string& line) {
  const Path path = folder / control::kFileName;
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

void ask_for_detail(std::span<const Source> ranks, std::int64_t steps) {
  std::map<Path, control::Request> requests;
  for (const Source& source : ranks) {
    const Rank rank = source.stated_rank.value_or(0);
    requests
        .try_emplace(source.file().location().parent_path(),
                     control::Request{.steps = steps, .is_for_detail = true})
        .first->second.ranks.emplace_back(rank, rank);
  }
  try {
    for (const auto& [folder, request] : requests)
      append_to_control_file(folder, request.to_line());
  } catch (const Error&) {
    // The steps that are timed unasked remain.
    return;
  }
}

void ask_for_stacks(std::span<const Source> recordings) {
  // A hang stops all ranks, so a few tell.
  constexpr std::size_t kSample = 8;
  const std::span sample = recordings.first(std::min(kSample, recordings.size()));
  try {
    std::vector<const Source*> lacking;
    bool is_remote = false;
    for (const Source& source : sample) {
      const ProcessStatus process = read_principal(source);
      if (!stands_still(process)) return;
      if (process.moves.stack.empty()) lacking.push_back(&source);
      is_remote |= process.is_remote;
    }
    if (lacking.empty()) return;
    const Path folder = lacking.front()->file().location().parent_path();
    std::erase_if(
        lacking, [&](const Source* one) { return one->file().location().parent_path() != folder; });
    const std::uint64_t end =
        append_to_control_file(folder, std::string(control::kStacksLine) + '\n');
    const auto deadline = std::chrono::steady_clock::now() + (is_remote ? 3s : 1s);
    while (!lacking.empty() && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(50ms);
      std::erase_if(lacking,
                    [&](const Source* one) { return read_principal(*one).control_offset >= end; });
    }
  } catch (const Error&) {
    // The reading that follows tells of a file that is bad.
    return;
  }
}

}  // namespace stepwatch::recording

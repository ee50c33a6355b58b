#include "commands/watch/alert_program.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <ranges>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace stepwatch::commands {
namespace {

constexpr std::chrono::seconds kLongestRun{30};
constexpr std::size_t kMostWaiting = 256;
constexpr std::size_t kMostOutput = 2000;

bool can_run(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0;
}

Path find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return can_run(name) ? name : "";
  const char* folders = std::getenv("PATH");
  for (const auto folder :
       std::views::split(std::string_view(folders != nullptr ? folders : ""), ':')) {
    if (Path path = Path(folder.begin(), folder.end()) / name; can_run(path)) return path;
  }
  return {};
}

FileHandle file_in_memory() {
  FileHandle file(::fdopen(::memfd_create("alert", MFD_CLOEXEC), "w+"), std::fclose);
  if (file == nullptr) throw failure_to("create", "a file in memory");
  return file;
}

}  // namespace

AlertProgram::AlertProgram(const std::string& name) : path_(find_program(name)) {
  if (path_.empty()) {
    throw UsageError(name,
                     "no such program, or it is not executable. --on-alert runs it without a "
                     "shell or arguments, so put a longer command into a script");
  }
  // A parent may have left this ignored, and then no exit status would come back.
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
}

void AlertProgram::add(std::string input) {
  inputs_.push_back(std::move(input));
  if (inputs_.size() <= kMostWaiting) return;
  inputs_.pop_front();
  notes_.push_back(fmt::format("{} is too slow, and has missed an alert.", path_.string()));
}

void AlertProgram::start(const std::string& input) {
  const FileHandle source = file_in_memory();
  if (::pwrite(::fileno(source.get()), input.data(), input.size(), 0) != std::ssize(input))
    throw failure_to("write", "a file in memory");
  output_ = file_in_memory();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ::fileno(source.get()), STDIN_FILENO);
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ::fileno(output_.get()), descriptor);
  // In a group of its own, it can be ended together with what it has started.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  std::string name = path_;
  const std::array<char*, 2> arguments = {name.data(), nullptr};
  const int error =
      ::posix_spawn(&child_, path_.c_str(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  deadline_ = SteadyClock::now() + kLongestRun;
  if (error == 0) return;
  child_ = 0;
  throw failure_to("run", path_, {error, std::generic_category()});
}

void AlertProgram::reap() {
  int status = 0;
  const bool is_late = SteadyClock::now() > deadline_;
  if (::waitpid(child_, &status, WNOHANG) == 0) {
    // What it prints beyond this would only take up memory.
    const int descriptor = ::fileno(output_.get());
    const bool is_cut = ::lseek(descriptor, 0, SEEK_CUR) <= off_t{kMostOutput} ||
                        ::ftruncate(descriptor, kMostOutput) == 0;
    if (is_late || !is_cut) ::kill(-child_, SIGKILL);
    return;
  }
  child_ = 0;
  std::string output(kMostOutput, '\0');
  output.resize(
      std::max<ssize_t>(0, ::pread(::fileno(output_.get()), output.data(), output.size(), 0)));
  for (const auto line : std::views::split(output, '\n')) {
    if (!line.empty())
      notes_.push_back(path_.filename().string() + ": " + std::string(line.begin(), line.end()));
  }
  if (WIFSIGNALED(status)) {
    notes_.push_back(
        is_late ? fmt::format("{} was ended after {} s.", path_.string(), kLongestRun.count())
                : fmt::format("{} died of signal {}.", path_.string(), WTERMSIG(status)));
  } else if (status != 0) {
    notes_.push_back(fmt::format("{} exited with status {}.", path_.string(), WEXITSTATUS(status)));
  }
}

std::vector<std::string> AlertProgram::poll() {
  if (child_ != 0) reap();
  if (child_ == 0 && !inputs_.empty()) {
    try {
      start(inputs_.front());
    } catch (const Error& error) {
      notes_.emplace_back(error.what());
    }
    inputs_.pop_front();
  }
  return std::exchange(notes_, {});
}

}  // namespace stepwatch::commands

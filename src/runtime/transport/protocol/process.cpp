#include "runtime/transport/protocol/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>
#include <random>
#include <sstream>

#include "base/machine.h"

namespace stepwatch::transport {
namespace {

std::uint64_t namespace_of(const char* kind) {
  struct stat info{};
  const std::string path = fmt::format("/proc/thread-self/ns/{}", kind);
  return stat(path.c_str(), &info) == 0 ? info.st_ino : 0;
}

struct Status {
  std::int32_t pid = 0;
  char state = 0;
  int threads = 0;
  std::uint64_t start_time = 0;
};

/// Fields 1, 3, 20 and 22 of proc_pid_stat(5).
std::optional<Status> status_of(const std::string& process) {
  const std::string line = read_system_file(fmt::format("/proc/{}/stat", process));
  // The second field is a name in brackets, which may itself hold anything.
  const std::size_t name_end = line.rfind(')');
  if (name_end == std::string::npos) return std::nullopt;
  std::istringstream words(line.substr(0, line.find(' ')) + line.substr(name_end + 1));
  Status status;
  std::string skipped;
  words >> status.pid >> status.state;
  for (int field = 4; field < 20; ++field) words >> skipped;
  words >> status.threads >> skipped >> status.start_time;
  return words ? std::optional(status) : std::nullopt;
}

}  // namespace

Process Process::current() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string boot = read_system_file("/proc/sys/kernel/random/boot_id");
  const std::optional<Status> status = status_of("self");
  return {.host = host.data(),
          .boot = boot.empty() ? host.data() : boot,
          .network_namespace = namespace_of("net"),
          .ipc_namespace = namespace_of("ipc"),
          .pid_namespace = namespace_of("pid"),
          .pid = getpid(),
          .start_time = status && status->pid == getpid() ? status->start_time : 0};
}

bool Process::sees_end_of(const Process& other) const {
  if (boot != other.boot || pid_namespace != other.pid_namespace || start_time == 0 ||
      other.start_time == 0) {
    return false;
  }
  const std::optional<Status> status = status_of(std::to_string(other.pid));
  // /proc may only be hiding it, or this process be out of descriptors.
  if (!status) return kill(other.pid, 0) != 0 && errno == ESRCH;
  const bool is_zombie = (status->state == 'Z' || status->state == 'X') && status->threads <= 1;
  return is_zombie || status->start_time != other.start_time;
}

std::string Process::name() const { return fmt::format("process {} on {}", pid, host); }

std::uint64_t random_id() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

}  // namespace stepwatch::transport

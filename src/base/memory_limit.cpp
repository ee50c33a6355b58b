#include "base/memory_limit.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <filesystem>
#include <sstream>
#include <string>

#include "base/machine.h"
#include "base/numbers.h"

namespace stepwatch {
namespace {

/// `line` is of /proc/self/cgroup. Slurm sets the limit on a group above the process's own.
std::uint64_t limit_of_group(const std::string& line) {
  const bool is_unified = line.starts_with("0::");
  std::uint64_t least = UINT64_MAX;
  const std::size_t path = line.find(":/");
  if (path == std::string::npos || (!is_unified && !line.substr(0, path).ends_with(":memory")))
    return least;
  for (std::filesystem::path group = line.substr(path + 1);; group = group.parent_path()) {
    const std::string file =
        is_unified ? "/sys/fs/cgroup" + (group / "memory.max").string()
                   : "/sys/fs/cgroup/memory" + (group / "memory.limit_in_bytes").string();
    if (const auto bytes = parse_digits(read_system_file(file)))
      least = std::min<std::uint64_t>(least, *bytes);
    if (!group.has_relative_path()) return least;
  }
}

}  // namespace

std::uint64_t memory_limit() {
  std::uint64_t least = UINT64_MAX;
  if (struct sysinfo machine = {}; ::sysinfo(&machine) == 0)
    least = (std::uint64_t{machine.totalram} + machine.totalswap) * machine.mem_unit;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit = {}; ::getrlimit(resource, &limit) == 0)
      least = std::min<std::uint64_t>(least, limit.rlim_cur);
  }
  std::istringstream groups(read_system_file("/proc/self/cgroup"));
  for (std::string line; std::getline(groups, line);) least = std::min(least, limit_of_group(line));
  return least;
}

}  // namespace stepwatch

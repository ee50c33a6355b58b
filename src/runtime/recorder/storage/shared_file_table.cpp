#include "runtime/recorder/storage/shared_file_table.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <optional>
#include <string>
#include <system_error>

#include "base/machine.h"
#include "format/launch.h"
#include "runtime/recorder/host/private_file.h"

namespace stepwatch::recorder {
namespace {

constexpr std::uint32_t kMostEntries = 1 << 15;
constexpr std::size_t kMostFinishers = 4096;

struct Found {
  std::string path;
  std::uint64_t launch = 0;
};

std::optional<Found> find_table_of(const std::string& process) {
  const std::string prefix = std::string("/memfd:").append(launch::kTableName);
  // A launch within another has the higher descriptor.
  for (int i = launch::kDescriptors; i-- > 0;) {
    Found found{"/proc/" + process + "/fd/" + std::to_string(launch::kFirstDescriptor + i)};
    std::array<char, 128> target{};
    if (::readlink(found.path.c_str(), target.data(), target.size() - 1) > 0 &&
        std::string_view(target.data()).starts_with(prefix)) {
      std::from_chars(&target[prefix.size()], &target.back(), found.launch, 16);
      return found;
    }
  }
  return std::nullopt;
}

std::optional<Found> find_or_begin_launch() {
  if (auto own = find_table_of("self")) return own;
  for (const pid_t ancestor : ancestors()) {
    if (auto inherited = find_table_of(std::to_string(ancestor))) return inherited;
  }
  const int descriptor = launch::begin(/*outlasts_exec=*/false);
  std::optional<Found> begun = find_table_of("self");
  if (!begun && descriptor >= 0) ::close(descriptor);
  return begun;
}

void* map_table(const std::string& path, std::size_t size) {
  // Beyond the limit on the size of files, growing it would raise SIGXFSZ.
  if (rlimit limit = {}; ::getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < size) {
    return MAP_FAILED;
  }
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return MAP_FAILED;
  void* address = ::ftruncate(descriptor, static_cast<off_t>(size)) == 0
                      ? ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)
                      : MAP_FAILED;
  ::close(descriptor);
  return address;
}

}  // namespace

/// All zeros at first. Only the pages that are used take memory.
struct SharedFileTable::Layout {
  std::atomic<std::uint32_t> used;
  std::atomic<std::uint64_t> serials;
  std::array<std::atomic<pid_t>, kMostFinishers> finishers;
  std::array<Entry, kMostEntries> entries;
  std::array<Paths, kMostEntries> paths;
};

std::vector<pid_t> ancestors() {
  constexpr std::size_t kMostGenerations = 32;
  std::vector<pid_t> line;
  for (pid_t process = ::getppid(); process > 0 && line.size() < kMostGenerations;) {
    line.push_back(process);
    // As in `12 (name) S 11`, where the name may hold anything.
    const std::string stat = read_system_file("/proc/" + std::to_string(process) + "/stat");
    const std::size_t name_end = stat.rfind(')');
    process = 0;
    if (name_end != std::string::npos && name_end + 4 < stat.size()) {
      std::from_chars(&stat[name_end + 4], stat.data() + stat.size(), process);
    }
  }
  return line;
}

bool is_alive(pid_t process) noexcept {
  return process > 0 && (::kill(process, 0) == 0 || errno != ESRCH);
}

SharedFileTable& SharedFileTable::get() {
  static auto* const instance = new SharedFileTable;
  return *instance;
}

SharedFileTable::SharedFileTable() {
  void* address = MAP_FAILED;
  if (const std::optional<Found> found = find_or_begin_launch()) {
    launch_ = found->launch;
    address = map_table(found->path, sizeof(Layout));
  }
  if (address == MAP_FAILED) {
    // This one still reaches forked children.
    address = ::mmap(nullptr, sizeof(Layout), PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  }
  if (address == MAP_FAILED) throw_errno("cannot map");
  ::madvise(address, sizeof(Layout), MADV_DONTDUMP);
  memory_ = static_cast<Layout*>(address);
}

std::span<SharedFileTable::Entry> SharedFileTable::entries() const {
  return std::span(memory_->entries).first(std::min(memory_->used.load(), kMostEntries));
}

std::span<std::atomic<pid_t>> SharedFileTable::finishers() const { return memory_->finishers; }

SharedFileTable::Paths& SharedFileTable::paths_of(const Entry& entry) const {
  return memory_->paths[&entry - memory_->entries.data()];
}

SharedFileTable::Entry& SharedFileTable::claim() {
  const auto take = [](Entry& entry) { return change_state(entry, State::kFree, State::kClaimed); };
  // A full file table forgets a process that has ended, whose file then stays for good.
  const auto take_over = [](Entry& entry) {
    return change_state(entry, State::kEnded, State::kClaimed) ||
           (!is_alive(entry.process) && change_state(entry, State::kLive, State::kClaimed));
  };
  auto* entry = std::ranges::find_if(memory_->entries, take);
  if (entry == memory_->entries.end()) entry = std::ranges::find_if(memory_->entries, take_over);
  if (entry == memory_->entries.end()) {
    throw std::system_error(EAGAIN, std::generic_category(), "too many processes record");
  }
  const auto needed = static_cast<std::uint32_t>(entry - memory_->entries.begin() + 1);
  for (std::uint32_t used = memory_->used;
       used < needed && !memory_->used.compare_exchange_weak(used, needed);) {
  }
  entry->is_forked = entry->has_steps = false;
  entry->parent = entry->finisher = 0;
  entry->job_key = entry->rank_key = entry->blocks = entry->dropped = 0;
  entry->process = ::getpid();
  entry->serial = ++memory_->serials;
  paths_of(*entry) = {};
  return *entry;
}

}  // namespace stepwatch::recorder

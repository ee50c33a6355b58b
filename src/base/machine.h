#pragma once

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

/// Facts of this machine. All is inline, for the libraries that link nothing of ours.
namespace stepwatch {

/// A short file of /proc or /sys, without its last newline. Empty if it cannot be read.
inline std::string read_system_file(const std::string& path) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return {};
  std::string text(4096, '\0');
  text.resize(std::max<ssize_t>(0, ::read(file, text.data(), text.size())));
  ::close(file);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

/// The kernel watches the counter, and takes it off this list if it drifts or differs by core.
inline bool is_cycle_counter_stable() {
  const std::string sources =
      ' ' + read_system_file("/sys/devices/system/clocksource/clocksource0/available_clocksource") +
      ' ';
  return sources.find(" tsc ") != std::string::npos ||
         sources.find(" arch_sys_counter ") != std::string::npos;
}

/// `folder`, or the nearest one above it that exists, if only as a link to nothing.
inline std::filesystem::path nearest_existing(std::filesystem::path folder) {
  struct stat status = {};
  while (::lstat(folder.c_str(), &status) != 0 && folder.has_relative_path())
    folder = folder.parent_path();
  return folder;
}

/// In bytes.
struct DiskSpace {
  /// To a user other than root.
  std::uint64_t free = 0;
  std::uint64_t total = 0;
};

/// Empty for a file system that does not tell, such as ramfs.
inline std::optional<DiskSpace> space_in(const struct statfs& system) {
  if (system.f_blocks == 0) return std::nullopt;
  const auto unit = static_cast<std::uint64_t>(system.f_frsize);
  return DiskSpace{system.f_bavail * unit, system.f_blocks * unit};
}

/// Of the disk that `folder` is or will be on.
inline std::optional<DiskSpace> space_at(const std::string& folder) {
  struct statfs system = {};
  return ::statfs(nearest_existing(folder).c_str(), &system) == 0 ? space_in(system) : std::nullopt;
}

/// Whether reserved space in `folder`, which need not exist, can be mapped without the risk of a
/// stall on the network or of SIGBUS on a full copy-on-write disk.
inline bool is_safe_to_map(const std::string& folder) {
  constexpr std::array<std::uint32_t, 7> kSafe = {
      EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,    F2FS_SUPER_MAGIC,
      TMPFS_MAGIC,      RAMFS_MAGIC,     OVERLAYFS_SUPER_MAGIC};
  struct statfs system = {};
  return ::statfs(nearest_existing(folder).c_str(), &system) == 0 &&
         std::ranges::count(kSafe, static_cast<std::uint32_t>(system.f_type)) > 0;
}

}  // namespace stepwatch

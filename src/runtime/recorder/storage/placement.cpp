#include "runtime/recorder/storage/placement.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "base/machine.h"
#include "format/environment.h"

namespace stepwatch::recorder {
namespace {

namespace fs = std::filesystem;

/// On Btrfs, overwriting needs no new space only in a file that has this flag.
void overwrite_in_place(const PrivateFile& file) {
  int flags = 0;
  if (::ioctl(file.descriptor(), FS_IOC_GETFLAGS, &flags) != 0) return;
  flags |= FS_NOCOW_FL;
  ::ioctl(file.descriptor(), FS_IOC_SETFLAGS, &flags);
}

std::string make_up_hidden_name() {
  return ".stepwatch-" + std::to_string(::getpid()) + '-' + environment::random_suffix() + ".tmp";
}

}  // namespace

std::string choose_path(const std::string& folder, const recording::Header& header) {
  std::string name = header.identity.run.data();
  const auto is_awkward = [](char c) {
    return !is_digit(c) && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && c != '-';
  };
  std::ranges::replace_if(name, is_awkward, '_');
  if (header.progress.rank >= 0) name += ".rank" + std::to_string(header.progress.rank);
  name += '.' + std::to_string(header.identity.process) + '-' + environment::random_suffix();
  return fs::path(folder) / name.append(recording::kExtension);
}

PrivateFile create_recording(const std::string& path, const recording::Header& header) {
  const fs::path folder = fs::path(path).parent_path();
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw std::system_error(error, "cannot create the folder");
  const fs::path hidden = folder / make_up_hidden_name();
  PrivateFile file(hidden, O_RDWR | O_CREAT | O_EXCL);
  try {
    overwrite_in_place(file);
    file.write_at(0, bytes_of(header));
    if (::rename(hidden.c_str(), path.c_str()) != 0) throw_errno("cannot rename");
  } catch (...) {
    ::unlink(hidden.c_str());
    throw;
  }
  return file;
}

std::string choose_local_path() {
  for (const std::string& folder : {std::string(environment::get("TMPDIR")), std::string("/tmp")}) {
    if (::access(folder.c_str(), W_OK) == 0 && is_safe_to_map(folder)) {
      return fs::absolute(folder) / make_up_hidden_name();
    }
  }
  return "/dev/shm/" + make_up_hidden_name();
}

}  // namespace stepwatch::recorder

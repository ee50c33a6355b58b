#include "base/pending_output.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <random>
#include <system_error>
#include <vector>

#include "base/error.h"

namespace stepwatch {
namespace {

namespace fs = std::filesystem;

std::atomic<int> pending_count = 0;

bool create(const fs::path& path, PendingOutput::Kind kind) {
  if (kind == PendingOutput::Kind::kFolder) return ::mkdir(path.c_str(), 0777) == 0;
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  return descriptor >= 0 && ::close(descriptor) == 0;
}

void check_can_replace(const fs::path& path, PendingOutput::Kind kind) {
  std::error_code ignored;
  if (kind == PendingOutput::Kind::kFile) {
    if (!fs::is_regular_file(path, ignored)) throw Error(path, "exists and is not a plain file");
  } else if (!fs::is_directory(path, ignored) || !fs::is_empty(path, ignored)) {
    throw Error(path, "exists and is not an empty folder; remove it, or name another");
  }
}

}  // namespace

PendingOutput::Count::Count() { ++pending_count; }
PendingOutput::Count::~Count() { --pending_count; }

bool PendingOutput::exists() { return pending_count > 0; }

PendingOutput::PendingOutput(const fs::path& destination, Kind kind)
    : destination_(kind == Kind::kFolder ? (destination / "").parent_path() : destination) {
  std::error_code ignored;
  const fs::file_status existing = fs::status(destination, ignored);
  if (fs::exists(existing)) {
    check_can_replace(destination, kind);
    destination_ = fs::canonical(destination);  // Replace the file, not a link to it.
  }
  // A folder that is there stays, since it may be a mount point or someone's current one.
  fills_folder_ = kind == Kind::kFolder && fs::exists(existing);
  temporary_ = (fills_folder_ ? destination_ : destination_.parent_path()) /
               fmt::format(".stepwatch-{:08x}.tmp", std::random_device{}());
  if (!create(temporary_, kind)) throw failure_to("write", destination);
  if (fs::exists(existing)) {
    fs::permissions(temporary_, existing.permissions() | fs::perms::owner_write, ignored);
  }
}

PendingOutput::~PendingOutput() {
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove_all(temporary_, ignored);
}

void PendingOutput::commit() {
  const auto move = [&](const fs::path& from, const fs::path& to) {
    std::error_code error;
    fs::rename(from, to, error);
    if (error) throw failure_to("write", destination_, error);
  };
  if (!fills_folder_) {
    move(temporary_, destination_);
    return temporary_.clear();
  }
  const std::vector<fs::path> entries(fs::directory_iterator(temporary_), {});
  for (const fs::path& entry : entries) move(entry, destination_ / entry.filename());
}

}  // namespace stepwatch

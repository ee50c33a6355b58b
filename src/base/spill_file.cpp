#include "base/spill_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"

namespace stepwatch {
namespace {

constexpr std::string_view kAction = "keep the rows of a long run there (TMPDIR names the folder)";

}  // namespace

void SpillFile::open() {
  std::error_code error;
  folder_ = std::filesystem::temp_directory_path(error);
  if (error) throw failure_to(kAction, "$TMPDIR", error);
  std::string name = folder_ / "stepwatch-XXXXXX";
  descriptor_ = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) throw failure_to(kAction, folder_);
  ::unlink(name.c_str());
}

SpillFile::~SpillFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

SpillFile::Place SpillFile::append(std::string_view bytes) {
  const std::scoped_lock lock(mutex_);
  if (descriptor_ < 0) open();
  const Place place{size_, bytes.size()};
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0) throw failure_to(kAction, folder_);
    bytes.remove_prefix(written);
    size_ += written;
  }
  return place;
}

std::optional<SpillFile::Place> SpillFile::try_to_append(std::string_view bytes) {
  try {
    if (!has_failed_) return append(bytes);
  } catch (const Error&) {
    has_failed_ = true;
  }
  return std::nullopt;
}

std::string SpillFile::read(Place place) const {
  std::string bytes(place.size, '\0');
  if (::pread(descriptor_, bytes.data(), place.size, static_cast<off_t>(place.offset)) !=
      std::ssize(bytes))
    throw failure_to("read back the rows that were kept there", folder_);
  return bytes;
}

}  // namespace stepwatch

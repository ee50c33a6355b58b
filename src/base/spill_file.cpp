#include "base/spill_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"

namespace stepwatch {
namespace {

constexpr std::string_view kAction = "keep the rows of a long run there (TMPDIR names the folder)";

}  // namespace

SpillFile::SpillFile() {
  std::error_code error;
  folder_ = std::filesystem::temp_directory_path(error);
  if (error) throw failure_to(kAction, "$TMPDIR", error);
  std::string name = folder_ / "stepwatch-XXXXXX";
  descriptor_ = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) throw failure_to(kAction, folder_);
  ::unlink(name.c_str());
}

SpillFile::~SpillFile() { ::close(descriptor_); }

SpillFile::Place SpillFile::append(std::string_view bytes) {
  const Place place{size_, bytes.size()};
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0) throw failure_to(kAction, folder_);
    bytes.remove_prefix(written);
  }
  size_ += place.size;
  return place;
}

std::string SpillFile::read(Place place) const {
  std::string bytes(place.size, '\0');
  if (::pread(descriptor_, bytes.data(), place.size, static_cast<off_t>(place.offset)) !=
      std::ssize(bytes))
    throw failure_to("read back the rows of a long run", folder_);
  return bytes;
}

}  // namespace stepwatch

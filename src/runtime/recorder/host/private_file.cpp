#include "runtime/recorder/host/private_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "runtime/recorder/host/host.h"

namespace stepwatch::recorder {

void throw_errno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

PrivateFile::PrivateFile(const std::string& path, int flags)
    : descriptor_(::open(path.c_str(), flags | O_CLOEXEC, 0640)) {
  if (descriptor_ >= 0 && descriptor_ <= STDERR_FILENO) {
    // The host has closed a standard stream, and may still print to it.
    const int low = descriptor_;
    descriptor_ = ::fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ::close(low);
  }
  struct stat status = {};
  if (descriptor_ < 0 || ::fstat(descriptor_, &status) != 0) throw_errno("cannot open a file");
  identity_ = {status.st_dev, status.st_ino};
}

PrivateFile& PrivateFile::operator=(PrivateFile&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(identity_, other.identity_);
  return *this;
}

bool PrivateFile::is_still_ours() const noexcept {
  struct stat status = {};
  return ::fstat(descriptor_, &status) == 0 && status.st_dev == identity_.first &&
         status.st_ino == identity_.second;
}

int PrivateFile::descriptor() const {
  if (is_still_ours()) return descriptor_;
  throw std::system_error(EBADF, std::generic_category(), "the program closed the file");
}

std::uint64_t PrivateFile::size() const {
  struct stat status = {};
  if (::fstat(descriptor(), &status) != 0) throw_errno("cannot read");
  return status.st_size;
}

std::optional<DiskSpace> PrivateFile::space() const noexcept {
  struct statfs system = {};
  return is_still_ours() && ::fstatfs(descriptor_, &system) == 0 ? space_in(system) : std::nullopt;
}

void PrivateFile::write_at(std::uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written =
        ::pwrite(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written <= 0) {
      take_back_signal(errno);
      throw_errno("cannot write");
    }
    bytes = bytes.subspan(written);
    offset += written;
  }
}

void PrivateFile::read_at(std::uint64_t offset, std::span<std::byte> bytes) const {
  errno = EIO;
  if (::pread(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) !=
      std::ssize(bytes)) {
    throw_errno("cannot read");
  }
}

void PrivateFile::close() noexcept {
  if (is_open() && is_still_ours()) ::close(descriptor_);
  descriptor_ = -1;
}

}  // namespace stepwatch::recorder

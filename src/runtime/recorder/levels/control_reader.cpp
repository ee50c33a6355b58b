#include "runtime/recorder/levels/control_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace stepwatch::recorder {

ControlReader::ControlReader(const std::string& folder)
    : path_(folder + '/' + std::string(control::kFileName)) {
  struct stat status = {};
  if (::stat(path_.c_str(), &status) == 0) offset_ = status.st_size;
}

std::vector<control::Request> ControlReader::read(bool is_remote) {
  constexpr std::uint64_t kMostAtOnce = std::uint64_t{1} << 20;
  // Only opening the file makes a network file system look again. Elsewhere that is put off until
  // there is news, since the host may rely on which descriptor comes next.
  if (struct stat status = {}; !is_remote) {
    if (::stat(path_.c_str(), &status) != 0) offset_ = 0;
    if (std::cmp_equal(status.st_size, offset_)) return {};
  }
  const int descriptor = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
  if (descriptor < 0) {
    if (errno == ENOENT) offset_ = 0;
    return {};
  }
  std::string text;
  if (struct stat status = {}; ::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
    const auto size = static_cast<std::uint64_t>(status.st_size);
    if (size < offset_) offset_ = 0;
    text.resize(std::min(size - offset_, kMostAtOnce));
    text.resize(std::max<ssize_t>(
        0, ::pread(descriptor, text.data(), text.size(), static_cast<off_t>(offset_))));
  }
  ::close(descriptor);

  std::vector<control::Request> requests;
  std::string_view rest = text;
  for (std::size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;) {
    if (auto request = control::Request::from_line(rest.substr(0, end))) {
      requests.push_back(std::move(*request));
    }
    wants_stack_ |= rest.substr(0, end) == control::kStacksLine;
    rest.remove_prefix(end + 1);
  }
  offset_ += rest.size() < kMostAtOnce ? text.size() - rest.size() : text.size();
  return requests;
}

}  // namespace stepwatch::recorder

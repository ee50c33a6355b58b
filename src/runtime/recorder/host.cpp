#include "runtime/recorder/host.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <thread>

namespace stepwatch::record {
namespace {

thread_local int unobtrusive_depth = 0;

/// The process in which they run, in the high half, and the number of our threads.
std::atomic<std::uint64_t> own_threads = 0;

std::uint64_t no_threads_yet() { return static_cast<std::uint64_t>(::getpid()) << 32; }

/// Takes back the signal that a failed write has left pending, which would kill the host.
void take_back_signal(int error) {
  if (error != EPIPE && error != EFBIG) return;
  sigset_t raised;
  sigemptyset(&raised);
  sigaddset(&raised, error == EPIPE ? SIGPIPE : SIGXFSZ);
  const timespec at_once = {};
  ::sigtimedwait(&raised, nullptr, &at_once);
  errno = error;
}

}  // namespace

Unobtrusive::Unobtrusive() noexcept : errno_(errno) {
  sigset_t held;
  sigfillset(&held);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS})
    sigdelset(&held, fault);
  ::pthread_sigmask(SIG_BLOCK, &held, &signals_);
  ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  ++unobtrusive_depth;
}

Unobtrusive::~Unobtrusive() {
  --unobtrusive_depth;
  ::pthread_setcancelstate(cancel_state_, nullptr);
  ::pthread_sigmask(SIG_SETMASK, &signals_, nullptr);
  errno = errno_;
}

bool Unobtrusive::is_held() noexcept { return unobtrusive_depth > 0; }

void warn(std::string_view message) noexcept {
  const Unobtrusive unobtrusive;
  std::array<char, 1024> line{};
  const int most = static_cast<int>(std::min(message.size(), line.size() - 32));
  const int length = std::snprintf(line.data(), line.size(), "stepwatch: warning: %.*s\n", most,
                                   message.data());  // NOLINT(*-stringview-data-usage)
  std::replace_if(
      line.begin(), line.begin() + length - 1, [](unsigned char c) { return c < ' ' || c == 0x7f; },
      '?');
  pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
  if (::poll(&output, 1, 0) != 1 || output.revents != POLLOUT) return;
  if (::write(STDERR_FILENO, line.data(), length) < 0) take_back_signal(errno);
}

std::mutex& control_mutex() {
  static constinit std::mutex mutex;
  return mutex;
}

void start_thread(const char* name, std::function<void()> work) {
  const Unobtrusive inherited_by_the_thread;
  std::thread([name, work = std::move(work)] {
    ::pthread_setname_np(::pthread_self(), name);
    std::uint64_t count = own_threads;
    while (!own_threads.compare_exchange_weak(
        count, (count >> 32 == no_threads_yet() >> 32 ? count : no_threads_yet()) + 1)) {
    }
    try {
      work();
    } catch (const std::exception& error) {
      warn(error.what());
    }
    --own_threads;
  }).detach();
}

bool is_host_gone() {
  // A main thread that has left through pthread_exit stays as a zombie: it is counted, and has no
  // working folder. This opens nothing, since the host may rely on which descriptor comes next.
  constexpr std::uint64_t kLinksOfAnEmptyFolder = 2;
  struct stat status = {};
  return ::stat("/proc/self/task", &status) == 0 &&
         status.st_nlink == kLinksOfAnEmptyFolder + own_threads - no_threads_yet() + 1 &&
         ::stat("/proc/self/cwd", &status) != 0 && errno == ENOENT;
}

void throw_errno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

OwnFile::OwnFile(const std::string& path, int flags)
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

OwnFile& OwnFile::operator=(OwnFile&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(identity_, other.identity_);
  return *this;
}

bool OwnFile::is_still_ours() const noexcept {
  struct stat status = {};
  return ::fstat(descriptor_, &status) == 0 && status.st_dev == identity_.first &&
         status.st_ino == identity_.second;
}

int OwnFile::descriptor() const {
  if (is_still_ours()) return descriptor_;
  throw std::system_error(EBADF, std::generic_category(), "the program closed the file");
}

std::uint64_t OwnFile::size() const {
  struct stat status = {};
  if (::fstat(descriptor(), &status) != 0) throw_errno("cannot read");
  return status.st_size;
}

std::optional<DiskSpace> OwnFile::space() const noexcept {
  struct statfs system = {};
  return is_still_ours() && ::fstatfs(descriptor_, &system) == 0 ? space_in(system) : std::nullopt;
}

void OwnFile::write_at(std::uint64_t offset, std::span<const std::byte> bytes) const {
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

void OwnFile::read_at(std::uint64_t offset, std::span<std::byte> bytes) const {
  errno = EIO;
  if (::pread(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) !=
      std::ssize(bytes)) {
    throw_errno("cannot read");
  }
}

void OwnFile::close() noexcept {
  if (is_open() && is_still_ours()) ::close(descriptor_);
  descriptor_ = -1;
}

}  // namespace stepwatch::record

#include "runtime/recorder/host/host.h"

#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <thread>

namespace stepwatch::recorder {
namespace {

thread_local int signal_block_depth = 0;

/// The process in which they run, in the high half, and the number of our threads.
std::atomic<std::uint64_t> own_threads = 0;

std::uint64_t no_threads_yet() { return static_cast<std::uint64_t>(::getpid()) << 32; }

}  // namespace

ScopedSignalBlock::ScopedSignalBlock() noexcept : errno_(errno) {
  sigset_t held;
  sigfillset(&held);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS})
    sigdelset(&held, fault);
  ::pthread_sigmask(SIG_BLOCK, &held, &signals_);
  ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  ++signal_block_depth;
}

ScopedSignalBlock::~ScopedSignalBlock() {
  --signal_block_depth;
  ::pthread_setcancelstate(cancel_state_, nullptr);
  ::pthread_sigmask(SIG_SETMASK, &signals_, nullptr);
  errno = errno_;
}

bool ScopedSignalBlock::is_held() noexcept { return signal_block_depth > 0; }

void take_back_signal(int error) {
  if (error != EPIPE && error != EFBIG) return;
  sigset_t raised;
  sigemptyset(&raised);
  sigaddset(&raised, error == EPIPE ? SIGPIPE : SIGXFSZ);
  const timespec at_once = {};
  ::sigtimedwait(&raised, nullptr, &at_once);
  errno = error;
}

void warn(std::string_view message) noexcept {
  const ScopedSignalBlock signal_block;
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

pid_t calling_thread() noexcept { return static_cast<pid_t>(::syscall(SYS_gettid)); }

void start_thread(const char* name, std::function<void()> work) {
  const ScopedSignalBlock inherited_by_the_thread;
  std::thread([name, work = std::move(work)] {
    ::pthread_setname_np(::pthread_self(), name);
    // Blocked by the host, the fault of a write to a truncated file would be fatal.
    ScopedSignalBlock().unblock(SIGBUS);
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

}  // namespace stepwatch::recorder

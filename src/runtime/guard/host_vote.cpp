#include "runtime/guard/host_vote.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <stdexcept>
#include <system_error>

namespace stepwatch::guard {
namespace {

flock lock_of(std::size_t member) {
  return {
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(member), .l_len = 1};
}

}  // namespace

struct alignas(64) HostVote::MemberSlot {
  std::atomic<std::uint64_t> round;
  /// By the round's parity, since a member can be one round ahead of another.
  std::array<std::int64_t, 2> values;
  std::atomic<bool> has_broken_off;
  // Only the first slot's are used.
  std::atomic<std::uint32_t> futex;
  std::atomic<bool> is_broken;
};

HostVote::HostVote(const std::string& path, std::size_t member, std::size_t members)
    : member_(member),
      members_(members),
      file_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) {
  const std::size_t size = members * sizeof(MemberSlot);
  flock lock = lock_of(member);
  void* pages = MAP_FAILED;
  if (file_ >= 0 && fallocate(file_, 0, 0, static_cast<off_t>(size)) == 0 &&
      fcntl(file_, F_SETLK, &lock) == 0) {
    pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
  }
  if (pages == MAP_FAILED) {
    const int cause = errno;
    if (file_ >= 0) close(file_);
    throw std::system_error(cause, std::generic_category(), path);
  }
  mapping_ = {pages, [size](void* mapped) { munmap(mapped, size); }};
}

HostVote::~HostVote() { close(file_); }

HostVote::MemberSlot& HostVote::slot(std::size_t member) const {
  return static_cast<MemberSlot*>(mapping_.get())[member];
}

void HostVote::wake_all() const {
  ++slot(0).futex;
  syscall(SYS_futex, &slot(0).futex, FUTEX_WAKE, INT_MAX);
}

bool HostVote::has_died(std::size_t member) const {
  flock lock = lock_of(member);
  return member != member_ && fcntl(file_, F_GETLK, &lock) == 0 && lock.l_type == F_UNLCK &&
         !slot(member).has_broken_off;
}

void HostVote::cast(std::int64_t value) {
  slot(member_).values[++round_ % 2] = value;
  slot(member_).round = round_;
  wake_all();
}

void HostVote::break_off() const {
  slot(0).is_broken = true;
  slot(member_).has_broken_off = true;
  wake_all();
}

std::optional<std::int64_t> HostVote::result(std::chrono::nanoseconds limit) const {
  using namespace std::chrono;
  const auto deadline = steady_clock::now() + limit;
  const auto has_cast = [&](std::size_t member) { return slot(member).round >= round_; };
  std::int64_t greatest = INT64_MIN;
  for (std::size_t member = 0; member < members_;) {
    const std::uint32_t wakeups = slot(0).futex;
    const bool is_broken = slot(0).is_broken;
    if (has_cast(member)) {
      greatest = std::max(greatest, slot(member++).values[round_ % 2]);
      continue;
    }
    if (is_broken) throw std::runtime_error("a rank on this host has given up");
    const nanoseconds left = deadline - steady_clock::now();
    if (left <= 0ns) {
      for (; member < members_; ++member) {
        // In this order, one that casts and then ends is not taken for lost.
        if (has_died(member) && !has_cast(member)) {
          throw std::runtime_error("a rank on this host has ended");
        }
      }
      return std::nullopt;
    }
    const timespec timeout{left / 1s, (left % 1s).count()};
    syscall(SYS_futex, &slot(0).futex, FUTEX_WAIT, wakeups, &timeout);
  }
  return greatest;
}

}  // namespace stepwatch::guard

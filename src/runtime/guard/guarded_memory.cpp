#include "runtime/guard/guarded_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <stdexcept>
#include <thread>

namespace stepwatch::guard {
namespace {

constinit std::array<std::atomic<GuardedMemory*>, 64> instances = {};
constinit std::atomic<int> running_handlers = 0;
constinit struct sigaction previous = {};
constinit std::uintptr_t page_bytes = 0;

/// Afterwards no handler holds a pointer that was withdrawn before.
void outwait_handlers() {
  while (running_handlers != 0) std::this_thread::yield();
}

bool is_from_access(const siginfo_t& info) {
  return info.si_code > 0 && info.si_code != BUS_MCEERR_AO;
}

void pass_on(int signal, siginfo_t* info, void* context) {
  if (previous.sa_handler == SIG_IGN && !is_from_access(*info)) return;
  if (previous.sa_handler == SIG_IGN || previous.sa_handler == SIG_DFL) {
    (void)std::signal(signal, SIG_DFL);
    (void)raise(signal);
  } else if ((previous.sa_flags & SA_SIGINFO) != 0) {
    previous.sa_sigaction(signal, info, context);
  } else {
    previous.sa_handler(signal);
  }
}

}  // namespace

Micros host_time() noexcept {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

GuardedMemory::GuardedMemory() {
  static std::once_flag installed;
  std::call_once(installed, [] {
    page_bytes = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
    struct sigaction ours = {};
    ours.sa_sigaction = handle;
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    sigaction(SIGBUS, &ours, &previous);
  });
  for (auto& instance : instances) {
    if (GuardedMemory* none = nullptr; instance.compare_exchange_strong(none, this)) return;
  }
  throw std::runtime_error("too many guards are open");
}

GuardedMemory::~GuardedMemory() {
  for (auto& instance : instances) {
    if (instance == this) instance = nullptr;
  }
  outwait_handlers();
}

void GuardedMemory::guard(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  auto joined = std::make_unique<std::vector<Range>>();
  for (const auto& [begin, end] : ranges) {
    if (!joined->empty() && begin <= joined->back().second) {
      joined->back().second = std::max(joined->back().second, end);
    } else if (begin < end) {
      joined->emplace_back(begin, end);
    }
  }
  published_ = joined.get();
  outwait_handlers();
  ranges_ = std::move(joined);
}

void GuardedMemory::touch() const {
  if (ranges_ == nullptr) return;
  for (const auto& [begin, end] : *ranges_) {
    for (std::uintptr_t at = begin; at < end; at = (at | (page_bytes - 1)) + 1) {
      (void)*std::bit_cast<const volatile char*>(at);
    }
  }
}

std::vector<BusError> GuardedMemory::take() {
  std::vector<BusError> errors;
  if (const auto address = consumed_.exchange(0)) errors.push_back({Cause::kSigbus, address});
  if (const auto address = poisoned_.exchange(0))
    errors.push_back({Cause::kPoisonedPage, address, poisoned_at_});
  return errors;
}

void GuardedMemory::handle(int signal, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  ++running_handlers;
  bool is_absorbed = false;
  // Two guards may share a page, and then both have lost it.
  for (GuardedMemory* instance : instances)
    is_absorbed |= instance != nullptr && instance->absorb(*info);
  --running_handlers;
  errno = saved_errno;
  if (!is_absorbed) pass_on(signal, info, context);
}

bool GuardedMemory::absorb(const siginfo_t& info) noexcept {
  const std::vector<Range>* ranges = published_;
  const bool is_poison = info.si_code == BUS_MCEERR_AR || info.si_code == BUS_MCEERR_AO;
  if (ranges == nullptr || (!is_poison && info.si_code != BUS_ADRERR)) return false;
  const auto address = std::bit_cast<std::uintptr_t>(info.si_addr);
  const auto range = std::ranges::upper_bound(*ranges, address, {}, &Range::second);
  if (range == ranges->end() || address < range->first) return false;

  const std::uintptr_t size =
      std::max(page_bytes, is_poison ? std::uintptr_t{1} << info.si_addr_lsb : 0);
  const std::uintptr_t page = address & ~(size - 1);
  // The rest of a page on the heap could be anything, and nobody would restore it.
  if (is_poison && (page < range->first || page + size > range->second)) return false;

  // Noted first, so that no thread reads the zeros and then finds no fault.
  std::atomic<std::uintptr_t>& first = is_from_access(info) ? consumed_ : poisoned_;
  if (first == 0) {
    if (!is_from_access(info)) poisoned_at_ = host_time();
    first = address;
  }
  return mmap(std::bit_cast<void*>(page), size, PROT_READ | PROT_WRITE,
              MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

}  // namespace stepwatch::guard

#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/interruption.h"

namespace stepwatch {
namespace {

thread_local bool may_take_another_thread = false;

}  // namespace

unsigned count_threads(unsigned jobs) {
  if (jobs != 0) return jobs;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(1U, std::thread::hardware_concurrency());
}

void parallel_for(std::size_t count, unsigned jobs, const std::function<void(std::size_t)>& work) {
  const std::size_t allowed = count_threads(jobs);
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto drain = [&, flag = Interruptible::current()] {
    const Interruptible scope(flag);
    const bool outside = std::exchange(may_take_another_thread, 2 * count <= allowed);
    try {
      for (std::size_t i = next++; i < count && !failed; i = next++) {
        check_interruption();
        work(i);
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
    may_take_another_thread = outside;
  };

  const std::size_t threads = std::min(allowed, count);
  std::vector<std::jthread> helpers;
  for (std::size_t i = 1; i < threads; ++i) {
    try {
      helpers.emplace_back(drain);
    } catch (const std::system_error&) {
      break;  // A limit on threads only makes the work slower.
    }
  }
  drain();
  helpers.clear();
  if (failure) std::rethrow_exception(failure);
}

bool has_spare_thread() { return may_take_another_thread; }

void side_by_side(const std::function<void()>& first, const std::function<void()>& second) {
  parallel_for(2, has_spare_thread() ? 2 : 1, [&](std::size_t i) { (i == 0 ? first : second)(); });
}

}  // namespace stepwatch

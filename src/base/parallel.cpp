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

thread_local unsigned budget = 1;

}  // namespace

unsigned count_threads(unsigned jobs) {
  if (jobs != 0) return jobs;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(1U, std::thread::hardware_concurrency());
}

ThreadBudget::ThreadBudget(unsigned jobs) : outer_(std::exchange(budget, count_threads(jobs))) {}

ThreadBudget::~ThreadBudget() { budget = outer_; }

void parallel_for(std::size_t count, unsigned jobs, const PieceOfWork& work) {
  if (count == 0) return;
  const unsigned allowed = count_threads(jobs);
  const auto threads = static_cast<unsigned>(std::min<std::size_t>(allowed, count));
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto drain = [&, flag = Interruptible::current()] {
    const Interruptible scope(flag);
    const ThreadBudget share(allowed / threads);
    try {
      for (std::size_t i = next++; i < count && !failed; i = next++) {
        check_interruption();
        work(i);
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };

  std::vector<std::jthread> helpers;
  for (unsigned i = 1; i < threads; ++i) {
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

void spread(std::size_t count, const PieceOfWork& work) {
  constexpr std::size_t kLeastForThread = 32;
  // Each takes address space and room for its piece, and the work between two calls uses only one.
  constexpr unsigned kMostThreads = 8;
  const std::size_t threads =
      std::clamp<std::size_t>(count / kLeastForThread, 1, std::min(budget, kMostThreads));
  parallel_for(count, static_cast<unsigned>(threads), work);
}

bool has_spare_thread() { return budget > 1; }

void side_by_side(const std::function<void()>& first, const std::function<void()>& second) {
  parallel_for(2, budget, [&](std::size_t i) { (i == 0 ? first : second)(); });
}

}  // namespace stepwatch

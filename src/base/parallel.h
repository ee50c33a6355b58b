#pragma once

#include <cstddef>
#include <functional>

namespace stepwatch {

/// 0 `jobs` means one for each processor this process may use.
unsigned count_threads(unsigned jobs);

/// While this lives, the work of this thread may spread over `jobs` threads. Without one it may
/// not.
class ThreadBudget {
 public:
  explicit ThreadBudget(unsigned jobs);
  ThreadBudget(const ThreadBudget&) = delete;
  ThreadBudget& operator=(const ThreadBudget&) = delete;
  ~ThreadBudget();

 private:
  unsigned outer_;
};

using PieceOfWork = std::function<void(std::size_t)>;

/// Calls `work(0)` to `work(count - 1)` on up to that many threads. If there are more threads than
/// pieces, each piece has its share of them as its budget.
/// After an exception no more work starts, and the exception is rethrown.
void parallel_for(std::size_t count, unsigned jobs, const PieceOfWork& work);

/// The same within this thread's budget, for pieces so small that only some dozens are worth
/// starting a thread. It takes eight threads at most.
void spread(std::size_t count, const PieceOfWork& work);

/// Whether this thread's budget is more than itself.
bool has_spare_thread();

/// Calls both, at the same time if there is a spare thread.
void side_by_side(const std::function<void()>& first, const std::function<void()>& second);

}  // namespace stepwatch

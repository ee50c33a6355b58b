#pragma once

#include <cstddef>
#include <functional>

namespace stepwatch {

/// 0 `jobs` means one for each processor this process may use.
unsigned count_threads(unsigned jobs);

/// Calls `work(0)` to `work(count - 1)` on up to that many threads.
/// After an exception no more work starts, and the exception is rethrown.
void parallel_for(std::size_t count, unsigned jobs, const std::function<void(std::size_t)>& work);

/// Whether the `parallel_for` that this is called in has two threads for each piece of its work.
bool has_spare_thread();

/// Calls both, at the same time if there is a spare thread.
void side_by_side(const std::function<void()>& first, const std::function<void()>& second);

}  // namespace stepwatch

#pragma once

#include <cstddef>
#include <functional>

namespace stepwatch {

/// 0 `jobs` means one for each processor this process may use.
unsigned count_threads(unsigned jobs);

/// Calls `work(0)` to `work(count - 1)` on up to that many threads.
/// After an exception no more work starts, and the exception is rethrown.
void parallel_for(std::size_t count, unsigned jobs, const std::function<void(std::size_t)>& work);

}  // namespace stepwatch

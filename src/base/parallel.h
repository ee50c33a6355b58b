#pragma once

#include <cstddef>
#include <functional>

namespace stepwatch {

/// Calls `work(0)` to `work(count - 1)` on up to `jobs` threads; 0 means one for each processor
/// this process may use. After an exception no more work starts, and the exception is rethrown.
void parallel_for(std::size_t count, unsigned jobs, const std::function<void(std::size_t)>& work);

}  // namespace stepwatch

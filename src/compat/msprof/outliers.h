#pragma once

#include <cstddef>
#include <span>

#include "base/time.h"

namespace stepwatch::msprof {

/// How many of the shortest of `sorted` msprof-analyze finds unusually short: by Dixon's test up to
/// 100 values, and by three standard deviations beyond that.
std::size_t count_short_outliers(std::span<const Nanos> sorted);

}  // namespace stepwatch::msprof

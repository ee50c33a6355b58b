#pragma once

#include <span>
#include <vector>

#include "base/time.h"

namespace stepwatch {

/// The time that at least one of `intervals` covers. Sorts them.
Nanos union_length(std::span<Interval> intervals);

}  // namespace stepwatch

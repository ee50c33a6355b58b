#pragma once

#include <cstdint>

namespace stepwatch {

using Rank = std::int64_t;
using StepId = std::int64_t;

}  // namespace stepwatch

#pragma once

#include <cstdint>

namespace stepwatch {

/// The most bytes that this process can have: the least of the machine's memory and swap, the
/// limits of its control groups, and its own limits.
std::uint64_t memory_limit();

}  // namespace stepwatch

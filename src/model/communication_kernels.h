#pragma once

#include <string_view>

namespace stepwatch {

/// Whether ranks exchange data or meet in a kernel of this name, demangled or not. A kernel that
/// also computes counts, since a rank that comes early waits in it.
bool is_communication_kernel(std::string_view name);

/// Whether it is one of those that run a collective which Ascend's profiler also lists as a whole.
bool is_part_of_collective(std::string_view name);

}  // namespace stepwatch

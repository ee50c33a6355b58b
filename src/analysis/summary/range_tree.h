#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/job/job.h"

namespace stepwatch {

/// Arranges the names of ranges as a tree: for each in the job's name_table, the innermost name
/// that it usually lies in. One that occurs in several others goes under what those have in common,
/// so that every name stands once, with all its time.
std::vector<std::optional<std::uint32_t>> find_parents(const Job& job);

}  // namespace stepwatch

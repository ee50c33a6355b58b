#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analysis/job/digest.h"

namespace stepwatch {

/// Arranges the names of ranges as a tree: for each of `names`, which are those of the totals, the
/// innermost name that it usually lies in. One that occurs in several others goes under what those
/// have in common, so that every name stands once, with all its time.
std::vector<std::optional<std::uint32_t>> find_parents(const NameTotals& totals,
                                                       std::span<const QualifiedName> names);

}  // namespace stepwatch

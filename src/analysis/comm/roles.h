#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/comm/matching.h"

namespace stepwatch {

/// The role of each of the matching's groups: the one that a file states, or else the one that its
/// traffic leaves no doubt of. `stages` has one for each rank.
std::vector<std::optional<GroupRole>> find_roles(
    const Communication& communication, const Matching& matching,
    std::span<const std::optional<std::int64_t>> stages);

}  // namespace stepwatch

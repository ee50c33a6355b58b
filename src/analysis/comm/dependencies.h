#pragma once

#include <span>

#include "analysis/comm/collective.h"

namespace stepwatch {

/// Fills in the `ties` of a profile's collectives. No profiler records which stream waited for
/// which, so they are read from the times: a rank waited for a collective that ends as it resumes
/// its work.
void find_dependencies(const Profile& profile, std::span<const CollectiveKind> kinds,
                       std::span<Collective> collectives);

}  // namespace stepwatch

#pragma once

#include "model/profile.h"

namespace stepwatch {

/// Whether an importer has kept the rules of profile.h: intervals are valid, and indices refer to
/// something. It visits every event, and so is for assertions.
bool keeps_invariants(const Profile& profile, const Batch& batch);

}  // namespace stepwatch

#pragma once

#include "base/selection.h"
#include "model/profile.h"

namespace stepwatch {

/// Drops all that does not belong to the selected steps, from the bulk too. Memory events stay,
/// since a level depends on all that came before.
void keep_steps(Profile& profile, const Selection& steps);

}  // namespace stepwatch

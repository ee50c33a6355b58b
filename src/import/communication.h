#pragma once

#include "base/pattern.h"
#include "model/profile.h"

namespace stepwatch {

/// Makes communication of the tasks whose names say so or are `chosen`, and of what was launched
/// inside a library's range for a collective, or is said to be one.
void find_communication(Profile& profile, const Patterns& chosen);

/// Gives each collective task what the library's range around its launch says of it. That tells the
/// operation where a kernel's name does not.
void identify_collectives(Profile& profile);

}  // namespace stepwatch

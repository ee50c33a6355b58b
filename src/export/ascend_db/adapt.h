#pragma once

#include <vector>

#include "model/profile.h"

namespace stepwatch::ascend_db {

/// Makes each collective a device task, with a name that only its other members share, as
/// msprof-analyze expects. Returns the launches that it has made up for new tasks.
std::vector<Launch> number_collectives(Profile& profile);

}  // namespace stepwatch::ascend_db

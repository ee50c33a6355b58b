#pragma once

#include <vector>

#include "app/options.h"
#include "base/warnings.h"
#include "import/source.h"

namespace stepwatch::app {

/// One source for each rank of the run asked for, in order. Throws Error if there is none.
std::vector<Source> find_recordings(const InspectOptions& options, bool keeps_silent,
                                    Warnings& warnings);

}  // namespace stepwatch::app

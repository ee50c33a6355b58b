#pragma once

#include <string_view>
#include <vector>

#include "base/warnings.h"
#include "import/source.h"

namespace stepwatch::recording {

/// Fills in `recorded` for the recordings among `sources`, and drops those that cannot be read.
void read_headers(std::vector<Source>& sources, Warnings& warnings);

/// Replaces the recordings among `sources` with one source for each rank of one run: the run
/// whose id is or uniquely contains `wanted` or, if that is empty, the latest. Throws Error if
/// there is no such run.
///
/// A process that recorded nothing is left out, unless `keeps_silent`.
void choose_run(std::vector<Source>& sources, std::string_view wanted, bool keeps_silent,
                Warnings& warnings);

}  // namespace stepwatch::recording

#pragma once

#include <string_view>
#include <vector>

#include "base/warnings.h"
#include "import/source.h"

namespace stepwatch::recording {

/// Fills in `recorded` for the recordings among `sources`, and drops those that cannot be read.
void read_headers(std::vector<Source>& sources, Warnings& warnings);

/// Replaces the recordings among `sources` with one source for each rank of one attempt of one
/// run. `wanted` is an attempt's name, a run's id, a part that only one of these has, or empty for
/// any. Of the attempts that it leaves, the latest that is alive is taken, or else the latest.
/// Throws Error if there is none, or if it is unclear which ranks belong together.
///
/// A process that recorded nothing is left out, unless `keeps_silent`.
void choose_run(std::vector<Source>& sources, std::string_view wanted, bool keeps_silent,
                Warnings& warnings);

}  // namespace stepwatch::recording

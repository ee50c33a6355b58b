#pragma once

#include <vector>

#include "import/importer.h"

namespace stepwatch::recording {

/// Notes in the source what its header says, or why it cannot be read.
void note_header(Source& source);

/// Replaces the recordings among `sources` with one source for each rank of one attempt of one
/// run. The id is an attempt's name, a run's id, a part that only one of these has, or empty for
/// any. Of the attempts that it leaves, the latest that is alive is taken, or else the latest.
/// Throws Error if there is none, or if it is unclear which ranks belong together.
void choose_attempt(std::vector<Source>& sources, const RunChoice& choice, Warnings& warnings);

}  // namespace stepwatch::recording

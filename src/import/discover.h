#pragma once

#include <span>
#include <vector>

#include "import/registry.h"

namespace stepwatch {

/// worker2 before worker10.
bool comes_naturally_before(const Path& a, const Path& b);

/// Lists the sources among and below `paths`, each once, in natural order. Archives count as
/// folders. Hidden entries are passed over unless named in `paths`. Relative paths start from
/// `base`, as in InputPath.
std::vector<Source> discover(std::span<const Path> paths, Warnings& warnings, const Path& base = {},
                             Importers importers = all_importers());

/// The last step of `discover`, for sources that several calls of it have found.
void settle(std::vector<Source>& sources);

/// Lets each importer keep the sources of one run. Throws Error if there is no such run.
void choose_run(std::vector<Source>& sources, const RunChoice& choice, Warnings& warnings);

}  // namespace stepwatch

#pragma once

#include <span>
#include <vector>

#include "base/warnings.h"
#include "import/source.h"

namespace stepwatch {

/// Lists the files among and below `paths` that may hold a profile, each once, in natural order
/// (worker2 before worker10). Hidden entries are passed over unless named in `paths`.
std::vector<Source> discover(std::span<const Path> paths, Warnings& warnings);

}  // namespace stepwatch

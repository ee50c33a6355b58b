#pragma once

#include <span>

#include "import/importer.h"

namespace stepwatch {

/// In the order in which they probe.
using Importers = std::span<const Importer* const>;

Importers all_importers();

/// Throws Error if none of them has claimed the source.
const Importer& importer_of(const Source& source, Importers importers = all_importers());

}  // namespace stepwatch

#pragma once

#include "import/importer.h"

/// Knows the formats that stepwatch does not read, so that each is refused by its name, and no rank
/// goes missing in silence.
namespace stepwatch::unread {

const Importer& importer();

}  // namespace stepwatch::unread

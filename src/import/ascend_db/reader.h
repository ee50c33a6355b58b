#pragma once

#include <optional>

#include "import/reader.h"

namespace stepwatch::ascend_db {

/// Reads an Ascend profile database. Empty if its rank is not wanted.
std::optional<Profile> read(const Source& source, const ReadRequest& request, Warnings& warnings);

}  // namespace stepwatch::ascend_db

#pragma once

#include <optional>

#include "import/reader.h"

namespace stepwatch::recording {

/// Reads the recordings of one rank's processes. The profile's bulk refers to the arguments.
/// Empty if the rank is not wanted, or nothing was recorded.
std::optional<Profile> read(const Source& source, const ReadRequest& request, Warnings& warnings);

}  // namespace stepwatch::recording

#pragma once

#include <optional>

#include "import/reader.h"

namespace stepwatch::trace_json {

/// Reads a Chrome trace written by Kineto or by Ascend's profiler. Empty if its rank is not wanted.
std::optional<Profile> read(const Source& source, const ReadRequest& request, Warnings& warnings);

}  // namespace stepwatch::trace_json

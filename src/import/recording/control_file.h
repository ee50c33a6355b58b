#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "import/source.h"

namespace stepwatch::recording {

/// Adds a line to the control file in `folder`, and returns where it ends. Throws Error.
std::uint64_t append_to_control_file(const Path& folder, const std::string& line);

/// Asks the ranks to time their next `steps` in detail. A folder that cannot be written is no
/// error.
void ask_for_detail(std::span<const Source> ranks, std::int64_t steps);

/// If the job stands still and has left no stacks yet, asks for them and waits a moment. A healthy
/// job is not disturbed, and a folder that cannot be written is no error.
void ask_for_stacks(std::span<const Source> recordings);

}  // namespace stepwatch::recording

#pragma once

#include <cstdint>
#include <string_view>

#include "base/file.h"

namespace stepwatch {

/// A path in a folder of this process's own, which is removed at exit.
Path scratch(std::string_view name);

Path write_scratch(std::string_view name, std::string_view content);

/// Runs one of the commands that take any profile on `input`, with options, as `choice` says.
void run_some_command(const Path& input, std::uint8_t choice);

}  // namespace stepwatch

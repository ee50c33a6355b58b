#pragma once

#include <cstdint>
#include <string_view>

#include <map>
#include <string>
#include <vector>
#include "base/file.h"
#include "engine/outcome.h"

namespace stepwatch {

/// A path in a folder of this process's own, which is removed at exit.
Path scratch(std::string_view name);

Path write_scratch(std::string_view name, std::string_view content);

using Words = std::map<std::string, std::vector<std::string>>;

/// As the executable would with these options, on one thread.
engine::ExitStatus run(const std::string& command, Words options);

/// Runs one of the commands that take any profile on `input`, with options, as `choice` says.
void run_some_command(const Path& input, std::uint8_t choice);

}  // namespace stepwatch

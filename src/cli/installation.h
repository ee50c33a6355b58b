#pragma once

#include <string>
#include <vector>

#include "base/file.h"
#include "engine/outcome.h"

namespace stepwatch::cli {

// What lies beside the executable in a build folder, or in a library folder of the same prefix.
// Each is empty if it is missing.
Path find_recorder();
/// The folder of the `sitecustomize` that `run --torch` uses.
Path find_python_hook();
/// That of the environment in which the executable is installed, or else `python3`.
std::string find_python();

/// Replaces this process. Returns only if the command cannot be started, after saying why.
engine::ExitStatus become(std::vector<std::string> command);

}  // namespace stepwatch::cli

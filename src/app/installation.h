#pragma once

#include <string>
#include <vector>

#include "app/command.h"
#include "base/file.h"

namespace stepwatch::app {

// What lies beside the executable in a build folder, or in a library folder of the same prefix.
// Each is empty if it is missing.
Path find_recorder();
/// The folder of the `sitecustomize` that `run --torch` uses.
Path find_python_hook();
/// That of the environment in which the executable is installed, or else `python3`.
std::string find_python();

/// Replaces this process. Returns only if the command cannot be started, after saying why.
ExitStatus become(std::vector<std::string> command);

}  // namespace stepwatch::app

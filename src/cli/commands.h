#pragma once

#include "app/command.h"

namespace stepwatch::cli {

/// Parses the command line, and runs what it asks for.
app::ExitStatus run(int argc, char** argv);

}  // namespace stepwatch::cli

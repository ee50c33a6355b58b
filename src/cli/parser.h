#pragma once

#include "cli/subcommand.h"

namespace stepwatch::cli {

/// Parses the command line, and runs what it asks for.
ExitStatus run(int argc, char** argv);

}  // namespace stepwatch::cli

#pragma once

#include <string>
#include <vector>

#include "cli/checkup.h"
#include "output/text/terminal.h"

namespace stepwatch {

std::string render_checkup(const std::vector<Check>& checks, const Terminal& terminal,
                           std::size_t top);

}  // namespace stepwatch

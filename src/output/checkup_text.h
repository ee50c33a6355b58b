#pragma once

#include <string>
#include <vector>

#include "output/terminal.h"
#include "table/checkup.h"

namespace stepwatch {

std::string render_checkup(const std::vector<Check>& checks, const Terminal& terminal);

}  // namespace stepwatch

#pragma once

#include <string>
#include <vector>

#include "app/checkup.h"
#include "output/text/terminal.h"

namespace stepwatch {

std::string render_checkup(const std::vector<Check>& checks, const Terminal& terminal);

}  // namespace stepwatch

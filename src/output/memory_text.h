#pragma once

#include <cstddef>
#include <string>

#include "output/terminal.h"
#include "table/memory.h"

namespace stepwatch {

/// Each section has at most `top` rows.
std::string render_memory(const MemoryReport& report, const Terminal& terminal, std::size_t top);

}  // namespace stepwatch

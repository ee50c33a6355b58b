#pragma once

#include <cstddef>
#include <string>

#include "analysis/memory/memory_report.h"
#include "output/text/terminal.h"

namespace stepwatch {

/// Each section has at most `top` rows.
std::string render_memory(const MemoryReport& report, const Terminal& terminal, std::size_t top);

}  // namespace stepwatch

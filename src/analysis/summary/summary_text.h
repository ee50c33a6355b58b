#pragma once

#include <cstddef>
#include <string>

#include "analysis/summary/report.h"
#include "output/text/terminal.h"

namespace stepwatch {

/// "Read 4 ranks (0-3) and ...".
std::string describe_sources(const Report& report);

/// The report for a person to read, with at most `top` rows in each section.
std::string render_summary(const Report& report, const Terminal& terminal, std::size_t top);

}  // namespace stepwatch

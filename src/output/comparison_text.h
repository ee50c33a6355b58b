#pragma once

#include <cstddef>
#include <string>

#include "output/terminal.h"
#include "table/comparison.h"

namespace stepwatch {

/// The comparison for a person to read, with at most `top` changes in each section.
std::string render_comparison(const Comparison& comparison, const Terminal& terminal,
                              std::size_t top);

}  // namespace stepwatch

#pragma once

#include <cstddef>
#include <string>

#include "analysis/compare/comparison.h"
#include "output/text/terminal.h"

namespace stepwatch {

/// How the step changed, with the outcome of the check as evidence, and then each slow rank.
std::vector<Statement> put_in_words(const Comparison& comparison);

/// The comparison for a person to read, with at most `top` changes in each section.
std::string render_comparison(const Comparison& comparison, const Terminal& terminal,
                              std::size_t top);

}  // namespace stepwatch
